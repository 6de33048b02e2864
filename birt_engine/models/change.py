"""What a new version changes. It is stored with the version's run only until that finishes.

A change is applied to whichever version is in use when its turn to train comes, so two changes
that were made at once both take effect.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

from birt_engine.common.errors import InputError
from birt_engine.data.layouts.table import counted, some
from birt_engine.runs.folder import CHANGE_FILE, INHERITED_FOLDER, Run
from birt_engine.runs.image_record import ImageRecord, Role


class Photo(NamedTuple):
    file: str
    class_name: str
    role: Role = "train"


@dataclass
class Change:
    is_first: bool = False
    parent: str | None = None  # the run to start from, if it is not the version in use
    photos: list[Photo] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    relabelled: dict[str, str] = field(default_factory=dict)  # from a digest to a class
    forgotten: list[str] = field(default_factory=list)  # digests
    aliases: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # the user's own, by dotted key
    force: bool = False
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of_run(cls, run: Run) -> Self:
        path = run.path / INHERITED_FOLDER / CHANGE_FILE
        try:
            change = cls(**json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            message = f"{error}. Delete the run, and make the change again."
            raise InputError(f"Cannot read {path}", message) from error
        change.photos = [Photo(*photo) for photo in change.photos]
        return change

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=str)

    def class_after(self, name: str) -> str | None:
        """What a class of the parent becomes."""
        return None if name in self.removed else self.renamed.get(name, name)

    def edited(self, record: ImageRecord) -> ImageRecord:
        """The parent's record after the edits, without the new photos."""
        classes = {image.class_name for image in record.images}
        if gone := [name for name in (*self.renamed, *self.removed) if name not in classes]:
            raise InputError(
                f"The model has no class {gone[0]}", f"It has {some(sorted(classes))}."
            )
        forgotten = set(self.forgotten)
        edited = record.holding(
            image._replace(class_name=name)
            for image in record.images
            if image.digest not in forgotten
            and (name := self.relabelled.get(image.digest) or self.class_after(image.class_name))
        )
        earlier = {old: old for old in self.renamed} | record.aliases
        followed = {alias: now for alias, old in earlier.items() if (now := self.class_after(old))}
        edited.aliases = followed | self.aliases
        return edited

    def __str__(self) -> str:
        """It names no photo, since the text outlives the photos that are forgotten."""
        text = "; ".join(self._phrases()) or "started from a finished run"
        return text[0].upper() + text[1:]

    def _phrases(self) -> Iterator[str]:
        if taught := [photo.class_name for photo in self.photos if photo.role == "train"]:
            photos, names = counted(len(taught), "photo"), dict.fromkeys(taught)
            if self.is_first:
                yield f"learnt {photos} of {counted(len(names), 'class')}"
            else:
                yield f"taught {photos} of {some(names)}"
        if (tested := len(self.photos) - len(taught)) and not self.is_first:
            yield f"added {counted(tested, 'test photo')}"
        if self.renamed:
            yield "renamed " + some(f"{old} to {new}" for old, new in self.renamed.items())
        if self.removed:
            yield f"removed {some(self.removed)}"
        if self.relabelled:
            yield f"relabelled {counted(len(self.relabelled), 'photo')}"
        if self.forgotten:
            yield f"forgot {counted(len(self.forgotten), 'photo')}"
        if self.settings and not self.is_first:
            yield f"set {some(self.settings)}"
