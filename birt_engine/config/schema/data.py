"""The images, and their tasks."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from birt_engine.config.schema.section import (
    AnySpelling,
    Count,
    Section,
    Seed,
    plain_spelling,
)

STORED = "stored with a run"  # the context in which a run's own preset is validated
PROTOCOL_KEYS = ("shots", "imbalance", "blur")
# With `image_size`, all that decides which pixels an image file gives.
PICTURE_KEYS = ("resize", "interpolation", "colour_profiles", "grey_range", "white_level")
Order = Annotated[Literal["natural", "shuffled", "seed"], AnySpelling]
Name = Annotated[str, Field(min_length=1, max_length=4096)]
Depth = Annotated[int, Field(ge=1, le=100)]


def _as_list(value: object) -> object:
    """One pattern needs no brackets, even if it is a folder's number."""
    return [str(value)] if type(value) in (str, int) else value


def _ascending(ends: list[float]) -> list[float]:
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError("must be two numbers, the one for black and a larger one for white")
    return ends


def _dataset_spelling(choice: object) -> object:
    plain = plain_spelling(choice)
    return "tiny-imagenet" if plain == "tinyimagenet" else plain


class Data(Section):
    """The images, and how they are cut into tasks."""

    dataset: Annotated[
        Literal["digits", "cifar10", "cifar100", "tiny-imagenet", "folder"],
        BeforeValidator(_dataset_spelling),
    ] = Field(
        "digits", description="The data set. `digits` is built in; `folder` is your own images."
    )
    path: Name | None = Field(
        None,
        description="A folder or an archive of images, or a folder of CIFAR's or Tiny ImageNet's "
        "official files. Unset, CIFAR is downloaded on first use.",
    )
    exclude: Annotated[list[Name], BeforeValidator(_as_list)] | None = Field(
        None,
        description="Files and folders in `data.path` to leave out, as patterns like those of "
        "`.gitignore`: `*_mask.png`, `unsorted/`. A pattern that starts with `!` keeps them.",
    )
    classes: Annotated[Literal["top", "leaf", "path", "filename"], AnySpelling] | Depth | None = (
        Field(
            None,
            description="What names an image's class: its `top` or `leaf` folder, the folder at a "
            "depth, the whole `path` of folders, or its `filename` less its number. Unset, the "
            "top folder, with a warning if it has subfolders.",
        )
    )
    labels: Name | None = Field(
        None,
        description="A table, a list or a labelling tool's export, relative to `data.path`; "
        "a pattern with `*`; or `none`. Unset, one is looked for where folders give no classes.",
    )
    label_column: Depth | Name | None = Field(
        None,
        description="The label file's column of classes, by its heading or its number from 1. "
        "Unset, the likeliest.",
    )
    group: Name | None = Field(
        None,
        description="What marks related images, which stay on one side of every split: a label "
        "file's column, a regular expression on the files' names such as `^(P\\d+)_`, or `none`. "
        "Unset, a column like `patient_id`. Copies of a picture are grouped unless it is `none`.",
    )
    train: Name | None = Field(
        None,
        description="The folder, list file or value of a split column to train on, or `.` for "
        "all that no other key names. Unset, one named like `train`.",
    )
    test: Name | None = Field(
        None,
        description="The split to test on, or `none` to hold out `data.test_share`. Unset, one "
        "named like `test`, or else like `val`.",
    )
    validation: Name | None = Field(
        None,
        description="The split to tune on when `data.validation_share` is above 0, or `none` to "
        "hold out that share. Unset, one named like `val`, unless it is the test split.",
    )
    skip_unreadable: bool = Field(
        False, description="Leave out images that cannot be read, with a warning, and go on."
    )
    image_size: int = Field(
        32, ge=4, le=512, description="Side of the square that images are resized to (image_size)."
    )
    resize: Annotated[Literal["squeeze", "crop"], AnySpelling] = Field(
        "squeeze",
        description="How an image file becomes square: `squeeze` keeps all of it, and `crop` "
        "keeps its proportions and its centre.",
    )
    interpolation: Annotated[Literal["auto", "bilinear", "bicubic"], AnySpelling] = Field(
        "auto",
        description="The filter that squeezes or enlarges images. `auto` is the one that a "
        "pretrained model's own files name, and otherwise bilinear. Cropping is always bicubic.",
    )
    colour_profiles: bool = Field(
        True, description="Apply a picture's colour profile, and TIFF's WhiteIsZero, as viewers do."
    )
    grey_range: (
        Annotated[Literal["each"], AnySpelling]
        | Annotated[list[float], AfterValidator(_ascending)]
        | None
    ) = Field(
        None,
        description="The values that are black and white in grey images of over 8 bits, or `each` "
        "to guess them for each image. Unset, a run measures its training images and stores this.",
    )
    white_level: Annotated[int, Field(ge=1, le=2**32)] | None = Field(
        None,
        description="The value that is white in integer grey images of over 8 bits, where 0 is "
        "black. Unset, `data.grey_range` decides.",
    )
    scenario: Annotated[Literal["classes", "domains"], AnySpelling] = Field(
        "classes",
        description="With `classes`, each task brings new classes. With `domains`, each is a "
        "domain, such as a camera or a style, with the same classes.",
    )
    tasks: (
        Count
        | Annotated[Literal["auto"], AnySpelling]
        | Annotated[list[Count], Field(min_length=1)]
    ) = Field(
        5,
        description="The number of tasks (T), a list of their sizes in classes, or `auto` for up "
        "to 5 of at least 2 classes. Domains are always a task each.",
    )
    class_order: Order | list[int] | list[str] = Field(
        "natural",
        description="The order of learning: `natural`, `shuffled`, `seed` for a shuffle by the "
        "run's own seed, or a list of all labels or of all class names.",
    )
    class_order_seed: Seed = Field(0, description="Seeds a `shuffled` order of classes or domains.")
    class_shuffle: Annotated[Literal["numpy", "hash"], AnySpelling] = Field(
        "numpy",
        description="How that seed shuffles: by NumPy's `RandomState`, as published orders do, or "
        "by sorting on a `hash`.",
    )
    domain_level: Depth = Field(
        1, description="The depth of the domains' folders: 1 for DOMAIN/CLASS, 2 for CLASS/DOMAIN."
    )
    domain_order: Order | list[str] = Field(
        "natural",
        description="The order of domains: `natural`, `shuffled`, `seed`, or a list of all.",
    )
    train_per_class: Count | None = Field(
        None,
        description="Train on at most this many images of each class in a task. Unset, on all.",
    )
    test_per_class: Count | None = Field(
        None,
        description="Evaluate on at most this many images of each class in a task. Unset, on all.",
    )
    shots: Count | None = Field(
        None,
        description="Few-shot increments: each task after the first has this many training images "
        "of a class. Unset, all.",
    )
    imbalance: float = Field(
        1.0,
        gt=0,
        le=1_000_000,
        description="A long tail: the data's first class keeps this many times the training "
        "images of its last. 0.01 means the same as 100, and 1 is off.",
    )
    blur: float = Field(
        0.0,
        ge=0,
        le=0.9,
        description="Blurry borders: this share of each class's training images is spread over "
        "the other tasks.",
    )
    validation_share: float = Field(
        0.0,
        ge=0,
        le=0.9,
        description="Above 0, evaluate on the validation split instead of the test set, or with "
        "none on this share of each class's training images. Use it for tuning.",
    )
    test_share: float = Field(
        0.2,
        gt=0,
        le=0.9,
        description="The share of a class that is held out for testing when it has no test images.",
    )
    split_seed: Seed = Field(
        0, description="Seeds which images are held out, and which a protocol picks."
    )
    hold_out: Annotated[Literal["position", "name"], AnySpelling] | None = Field(
        None,
        description="What else picks a class's held-out images: its `name` and its files' names, "
        "so that other classes change nothing, or its `position` among the classes. Unset, `name` "
        "for your own images, and `position` for the standard sets, whose classes are fixed.",
    )

    @property
    def order_follows_seed(self) -> bool:
        return "seed" in (self.class_order, self.domain_order)
