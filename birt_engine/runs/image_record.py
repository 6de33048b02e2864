"""Every image that a run or one of its ancestors was trained or scored on.

Leak checks, corrections, erasing and the Buffer panel all read this one record.
"""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from birt_engine.common.errors import InputError
from birt_engine.common.files import replace_text
from birt_engine.runs.events import Message

IMAGES_FILE = "images.json"
Role = Literal["train", "test"]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


class KnownImage(NamedTuple):
    digest: Digest  # of the file's bytes, so neither its name nor the image size changes it
    pixels: Digest  # of the picture that the model sees, which also finds a copy with other tags
    path: Message | None  # where it was first read; None for a built-in data set
    class_name: str
    role: Role
    run: str  # the id of the run that brought it
    version: int | None = None  # that run's number in its model


class ImageRecord(BaseModel):
    model_config = ConfigDict(defer_build=True)

    images: list[KnownImage] = []
    memory: list[Digest] = []  # of each row of the memory, in its order
    aliases: dict[str, str] = {}  # in a model, other and earlier names of its classes
    unrecorded_run: str | None = None  # an ancestor from before runs had this record

    @cached_property
    def by_digest(self) -> dict[str, KnownImage]:
        """By either of an image's digests."""
        return {digest: image for image in self.images for digest in (image.pixels, image.digest)}

    def find(self, digest: str, pixels: str = "") -> KnownImage | None:
        return self.by_digest.get(digest) or self.by_digest.get(pixels)

    def with_role(self, role: Role) -> list[KnownImage]:
        return [image for image in self.images if image.role == role]

    @property
    def class_counts(self) -> Counter[str]:
        """Of training images."""
        return Counter(image.class_name for image in self.with_role("train"))

    def extended(self, images: Iterable[KnownImage]) -> Self:
        """The later label wins, and an image that was ever trained on is never a test image."""
        known = {image.digest: image for image in self.images}
        for image in images:
            earlier = known.get(image.digest, image)
            if image.role == "train" or earlier.role == "test":
                known[image.digest] = earlier._replace(class_name=image.class_name, role=image.role)
        return self.holding(known.values())

    def holding(self, images: Iterable[KnownImage], memory: Iterable[str] = ()) -> Self:
        record = self.model_copy(update={"images": list(images), "memory": list(memory)})
        vars(record).pop("by_digest", None)
        return record

    @property
    def gaps(self) -> list[str]:
        """A warning, if some images are missing from the record."""
        return [unrecorded_warning(self.unrecorded_run)] if self.unrecorded_run else []


def unrecorded_warning(run_id: str) -> str:
    return (
        f"Run {run_id} is from before runs recorded their images. If its training images come "
        "again, they are not recognised, and they flatter the accuracy."
    )


def write_image_record(folder: Path, record: ImageRecord) -> None:
    replace_text(folder / IMAGES_FILE, record.model_dump_json())


def read_image_record(folder: Path) -> ImageRecord:
    path = folder / IMAGES_FILE
    try:
        return ImageRecord.model_validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        reason = error.strerror if isinstance(error, OSError) else "It is damaged"
        raise InputError(f"Cannot read {path}", f"{reason}. Copy the run again.") from error
