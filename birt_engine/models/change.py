"""What a lesson or a version changes in its parent. It is stored until its run has finished."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from birt_engine.common.errors import InputError
from birt_engine.common.files import replace_text
from birt_engine.common.text import counted, encodable, some
from birt_engine.runs.folder import Run
from birt_engine.runs.image_record import ImageRecord, Role

CHANGE_FILE = "change.json"


class Photo(NamedTuple):
    file: str
    class_name: str
    role: Role = "train"
    group: str | None = None
    is_named: bool = False  # by the user, which overrides an earlier correction or erasure


@dataclass
class Change:
    is_first: bool = False
    reencodes: bool = False  # whether `photos` are the parent's own, for other encoders
    parent: str | None = None  # the run to start from, if it is not the version in use
    planned_on: str | None = None  # the run whose classes its names refer to
    model_id: str | None = None
    photos: list[Photo] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)  # where the photos were found
    holds_out: bool = False  # whether `data.path` is split into training and test, as a run's is
    class_name: str | None = None  # of all the images there, if the user gave one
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
        path = run.inherited_path / CHANGE_FILE
        try:
            change = cls(**json.loads(path.read_bytes()))
            change.photos = [Photo(*photo) for photo in change.photos]
        except (OSError, ValueError, TypeError) as error:
            message = f"{error}. Delete the run, and make the change again."
            raise InputError(f"Cannot read {path}", message) from error
        return change

    def write(self, folder: Path) -> None:
        replace_text(folder / CHANGE_FILE, json.dumps(asdict(self), default=str))

    @property
    def overrides_guard(self) -> bool:
        """Erasing always takes effect, whatever it costs."""
        return bool(self.force or self.forgotten or self.removed)

    def class_after(self, name: str) -> str | None:
        """What a class of the parent becomes."""
        return None if name in self.removed else self.renamed.get(name, name)

    def only_renames(self, record: ImageRecord) -> bool:
        """Whether the same photos stay together, so that the parent's weights serve as they are."""
        classes = {image.class_name for image in record.images}
        others = self.photos, self.removed, self.relabelled, self.forgotten, self.settings
        merges = len(set(map(self.class_after, classes))) < len(classes)
        return bool(self.renamed) and not any(others) and not merges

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
        edited.mark_erased(image for image in record.images if image.digest in forgotten)
        edited.corrected = sorted({*edited.corrected, *self.relabelled} - forgotten)
        edited.folders = list(dict.fromkeys([*edited.folders, *map(encodable, self.folders)]))
        earlier = record.aliases | {old: old for old in self.renamed}
        followed = {alias: now for alias, old in earlier.items() if (now := self.class_after(old))}
        edited.aliases = followed | self.aliases
        in_use = edited.class_counts
        edited.aliases = {a: name for a, name in edited.aliases.items() if a not in in_use}
        return edited

    def rebased(self, planned: ImageRecord, now: ImageRecord) -> Self:
        """The same change to another parent, in which classes may have been renamed or merged."""
        successors, corrected = defaultdict(set), set(now.corrected)
        for image in planned.images:
            if image.digest not in corrected and (same := now.find(image.digest)):
                successors[image.class_name].add(same.class_name)
        moved = {name: now.aliases[name] for name in now.aliases.keys() - self.aliases.keys()}
        moved = {name: to for name, to in moved.items() if name not in now.class_counts}
        moved |= {name: names.pop() for name, names in successors.items() if len(names) == 1}
        if stale := [n for n in (*self.renamed, *self.removed) if moved.get(n, n) != n]:
            raise InputError(
                f"The class {stale[0]} has become {moved[stale[0]]} meanwhile",
                "Look at the model's classes, and make the edit again.",
            )

        def followed(names: dict[str, str]) -> dict[str, str]:
            """A name that this edit gives up or introduces is not a class of either parent."""
            own = self.renamed.keys() | {*self.renamed.values()} - successors.keys()
            return {
                key: name if name in own else moved.get(name, name) for key, name in names.items()
            }

        photos = [p._replace(class_name=moved.get(p.class_name, p.class_name)) for p in self.photos]
        return replace(
            self,
            photos=photos,
            renamed=followed(self.renamed),
            relabelled=followed(self.relabelled),
            aliases=followed(self.aliases),
        )

    def __str__(self) -> str:
        """It names no photo, since the text outlives the photos that are forgotten."""
        default = "started from a finished run" if self.is_first else "changed nothing"
        text = "; ".join(self._phrases()) or default
        return text[0].upper() + text[1:]

    def _phrases(self) -> Iterator[str]:
        if self.reencodes:
            yield f"re-encoded {counted(len(self.photos), 'photo')}"
            return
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
