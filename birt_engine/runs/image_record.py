"""Every image that a run or one of its ancestors was trained or scored on.

Leak checks, corrections, erasing and the Memory panel all read this one record.
"""

import hashlib
import os
import secrets
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from birt_engine.common.errors import InputError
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
    group: str | None = None  # shared by related images, which stay on one side of a split


class ImageRecord(BaseModel):
    model_config = ConfigDict(defer_build=True)

    images: list[KnownImage] = []
    memory: list[Digest] = []  # of each row of the memory, in its order
    aliases: dict[str, str] = {}  # other and earlier names of its classes
    folders: list[Message] = []  # those that its images were taught from
    corrected: list[Digest] = []  # images whose label the user has corrected one by one
    # Salted hashes of the digests of erased images. They recognise such an image if it comes again,
    # and cannot be matched with any other list of digests.
    erased: list[str] = []
    salt: str = ""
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

    @property
    def trained_groups(self) -> set[str]:
        """No image of these is ever scored."""
        return {image.group for image in self.with_role("train") if image.group}

    def extended(self, images: Iterable[KnownImage]) -> Self:
        """The later label wins, and an image that was ever trained on is never a test image."""
        known = {image.digest: image for image in self.images}
        for image in images:
            earlier = known.get(image.digest, image)
            if image.role == "train" or earlier.role == "test":
                known[image.digest] = earlier._replace(
                    class_name=image.class_name, role=image.role, group=image.group or earlier.group
                )
        return self.holding(known.values())

    def holding(self, images: Iterable[KnownImage], memory: Iterable[str] = ()) -> Self:
        """With these images in place of its own, and nothing about any others."""
        images = list(images)
        digests, places = (
            {i.digest for i in images},
            {os.path.dirname(i.path or "") for i in images},
        )
        fields = {
            "images": images,
            "memory": list(memory),
            "corrected": [digest for digest in self.corrected if digest in digests],
            "folders": [f for f in self.folders if any(place.startswith(f) for place in places)],
        }
        record = self.model_copy(update=fields)
        vars(record).pop("by_digest", None)
        return record

    def mark_erased(self, images: Iterable[KnownImage]) -> None:
        for image in images:
            self.salt = self.salt or secrets.token_hex(16)
            self.erased = sorted({*self.erased, *map(self._hashed, (image.digest, image.pixels))})

    def unmark_erased(self, digests: Iterable[str]) -> None:
        self.erased = sorted({*self.erased} - {*map(self._hashed, digests)})

    def erased_among(self, digests: Iterable[str]) -> set[str]:
        erased = set(self.erased)
        return {digest for digest in digests if self._hashed(digest) in erased} if erased else set()

    def _hashed(self, digest: str) -> str:
        return hashlib.sha256((self.salt + digest).encode()).hexdigest()[:32]

    @property
    def gaps(self) -> list[str]:
        """A warning, if some images are missing from the record."""
        return [unrecorded_warning(self.unrecorded_run)] if self.unrecorded_run else []


def unrecorded_warning(run_id: str) -> str:
    return (
        f"Run {run_id} is from before runs recorded their images. If its training images come "
        "again, they are not recognised, and they flatter the accuracy."
    )


def read_image_record(folder: Path, sha256: str | None = None) -> ImageRecord:
    path = folder / IMAGES_FILE
    try:
        contents = path.read_bytes()
        if sha256 and hashlib.sha256(contents).hexdigest() != sha256:
            raise ValueError
        return ImageRecord.model_validate_json(contents)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else "It is damaged"
        raise InputError(f"Cannot read {path}", f"{reason}. Copy the run again.") from error
