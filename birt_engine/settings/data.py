"""The images, and their tasks."""

from typing import Annotated, Literal

from pydantic import Field

from birt_engine.settings.section import AnySpelling, Count, Section, Seed


class Data(Section):
    """The images, and how their classes are cut into tasks."""

    dataset: Annotated[Literal["digits", "cifar10", "cifar100", "folder"], AnySpelling] = Field(
        "digits", description="The data set. `digits` is built in; `folder` is your own images."
    )
    path: str | None = Field(
        None,
        min_length=1,
        max_length=4096,
        description="A folder of class folders, or of CIFAR's official files. "
        "Unset, CIFAR is downloaded on first use.",
    )
    image_size: int = Field(
        32, ge=4, le=512, description="Side of the square that images are resized to (image_size)."
    )
    tasks: Count | Annotated[list[Count], Field(min_length=1)] = Field(
        5, description="The number of tasks (T), or a list of their sizes in classes."
    )
    class_order: Annotated[Literal["natural", "shuffled"], AnySpelling] | list[int] | list[str] = (
        Field(
            "natural",
            description="The order of learning: `natural`, `shuffled`, or a list of all labels "
            "or of all class names.",
        )
    )
    class_order_seed: Seed = Field(0, description="Seeds a `shuffled` class order.")
    train_per_class: Count | None = Field(
        None, description="Train on at most this many images of each class. Unset, on all."
    )
    test_per_class: Count | None = Field(
        None, description="Evaluate on at most this many images of each class. Unset, on all."
    )
    validation_share: float = Field(
        0.0,
        ge=0,
        le=0.9,
        description="Above 0, hold out this share of each class's training images and evaluate on "
        "them instead of the test set. Use it for tuning.",
    )
    test_share: float = Field(
        0.2,
        gt=0,
        le=0.9,
        description="The share of each class held out as the test set when the data has none.",
    )
    split_seed: Seed = Field(0, description="Seeds which images are held out.")
