"""From what a user asks of a model to a checked change, and to its queued run. Needs no torch."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress, no_progress
from birt_engine.config.presets.preset import Preset
from birt_engine.data.layouts.table import counted, some
from birt_engine.models.change import Change, Photo
from birt_engine.models.class_names import Naming, checked_name, match_names, near, other_reading
from birt_engine.models.lessons import classes_of_teachable
from birt_engine.models.photos import find_image, photos_to_learn, photos_to_test
from birt_engine.models.settings import checked_settings, first_preset, next_preset
from birt_engine.runs.folder import Run, VersionStart
from birt_engine.runs.lookup import open_finished_run
from birt_engine.runs.model_file import MOST_NAME_LETTERS, find_model, is_model_name

Paths = Sequence[str | Path]


@dataclass(frozen=True)
class VersionPlan:
    model: str
    preset: Preset
    change: Change
    classes_before: Sequence[str] = ()
    naming: Naming = field(default_factory=lambda: Naming({}, {}))
    notes: Sequence[str] = ()

    @property
    def taught(self) -> Counter[str]:
        """Training photos by class."""
        return Counter(photo.class_name for photo in self.change.photos if photo.role == "train")

    @property
    def new(self) -> list[str]:
        return [name for name in self.taught if name not in self.classes_before]

    @property
    def known(self) -> list[str]:
        return [name for name in self.taught if name in self.classes_before]

    def make_run(self) -> Run:
        """A queued run, which becomes the model's next version when it has been trained."""
        self.naming.refuse_doubts()
        start = VersionStart(self.model, str(self.change), self.change.to_json())
        return Run.create(self.preset, version=start)


def new_model_name(name: str | None, suggestion: str) -> str:
    """The name that was asked for, or else a free one like the suggestion."""
    if name is None:
        stem = "-".join(re.findall(r"\w+", suggestion))[: MOST_NAME_LETTERS - 5].strip("-")
        names = (f"{stem or 'model'}{f'-{number}' * (number > 1)}" for number in count(1))
        return next(each for each in names if is_model_name(each) and not find_model(each))
    if not is_model_name(name):
        raise InputError(
            f"A model cannot be named {name}",
            f"A name has up to {MOST_NAME_LETTERS} letters and digits, with spaces, dots and "
            "hyphens between them, and is not `latest`.",
        )
    if find_model(name):
        raise InputError(
            f"There is already a model {name}",
            "Choose another --name, add photos to it with `birt-tui teach`, or remove it with "
            "`birt-tui models delete`.",
        )
    return name


def open_version(model: str | Path | Run) -> tuple[Run, str | None]:
    """A listed version, and its run's id if the reference picks another than the one in use."""
    run = model if isinstance(model, Run) else open_finished_run(model)
    if not (listed := run.listing_model()):
        raise InputError(
            f"Run {run.id} is not a version of a model here",
            f"`birt-tui models add {run.reference}` makes a model of it.",
        )
    is_in_use = model in (listed.name, "latest") or listed.in_use == run.record.version
    return run, None if is_in_use else run.id


def plan_learning(
    path: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    name: str | None = None,
    test: str | Path | None = None,
    progress: Progress = no_progress,
) -> VersionPlan:
    settings, folder = checked_settings(overrides), os.path.abspath(os.path.expanduser(path))
    name = new_model_name(name, Path(folder).name)
    preset = first_preset(name, path, settings)
    change = Change(is_first=True, settings=settings)
    change.photos = photos_to_learn(path, preset.data, change.warnings, progress, fewest_classes=2)
    if test is not None:
        change.photos = [photo for photo in change.photos if photo.role == "train"]
        change.photos += photos_to_test(test, preset, settings, change.warnings, progress)
    plan = VersionPlan(name, preset, change)
    _refuse_unrelated_test(change.photos, plan.taught)
    return plan


def plan_teaching(
    model: str | Path | Run,
    paths: Paths = (),
    overrides: Mapping[str, Any] | None = None,
    *,
    class_name: str | None = None,
    photos: Iterable[Photo] = (),
    aliases: Mapping[str, str] | None = None,
    test: str | Path | None = None,
    force: bool = False,
    progress: Progress = no_progress,
) -> VersionPlan:
    """`photos` are files whose classes are already known, as they are after a review."""
    (parent, pinned), settings = open_version(model), checked_settings(overrides)
    known, aliases = classes_of_teachable(parent), dict(aliases or {})
    change, notes = Change(parent=pinned, settings=settings, force=force), []
    found = [Photo(os.path.abspath(p.file), checked_name(p.class_name), p.role) for p in photos]
    preset = next_preset(parent.preset, None, settings)
    for path in paths:
        # The preset outlives a photo that is forgotten, so it holds no photo's own path.
        is_photo = class_name and not os.path.isdir(path)
        preset = next_preset(parent.preset, None if is_photo else path, settings)
        own = photos_to_learn(path, preset.data, change.warnings, progress, class_name=class_name)
        if not class_name:
            names = list(dict.fromkeys(photo.class_name for photo in own))
            notes += other_reading(path, names, known, bool(aliases) or "data.classes" in settings)
        found += own
    if test is not None:
        tests = photos_to_test(test, parent.preset, settings, change.warnings, progress)
        found = [photo for photo in found if photo.role == "train"] + tests
    if not found and not settings:
        raise InputError("Nothing to teach", "Give a path of photos, or --test.")
    names = list(dict.fromkeys(photo.class_name for photo in found))
    naming = match_names(names, known, aliases, parent.aliases)
    change.aliases = {name: meant for name, meant in aliases.items() if name not in known}
    change.photos = [
        photo._replace(class_name=naming.aliases.get(photo.class_name, photo.class_name))
        for photo in found
    ]
    plan = VersionPlan(str(parent.record.model), preset, change, known, naming, notes)
    if not naming.doubtful:
        _refuse_unrelated_test(change.photos, [*known, *plan.taught])
    return plan


def _refuse_unrelated_test(photos: Sequence[Photo], classes: Iterable[str]) -> None:
    tested = dict.fromkeys(photo.class_name for photo in photos if photo.role == "test")
    if tested and tested.keys().isdisjoint(classes := list(classes)):
        raise InputError(
            "The test photos are of none of the model's classes",
            f"They are of {some(tested)}, and the model has {some(classes)}.",
        )


def plan_edit(
    model: str | Path | Run,
    *,
    rename: Mapping[str, str] | None = None,
    remove: Iterable[str] = (),
    relabel: Mapping[str | Path, str] | None = None,
    forget: Iterable[str | Path] = (),
    force: bool = False,
) -> VersionPlan:
    """Classes go by their names before the edit. A photo may also be given a class's new name."""
    parent, pinned = open_version(model)
    record, known = parent.image_record(), classes_of_teachable(parent)
    remove = [remove] if isinstance(remove, str) else remove
    forget = [forget] if isinstance(forget, str | Path) else forget
    renamed = {old: checked_name(new) for old, new in (rename or {}).items() if old != new}
    change = Change(parent=pinned, renamed=renamed, removed=[*dict.fromkeys(remove)], force=force)
    if both := [name for name in change.removed if name in (*renamed, *renamed.values())]:
        raise InputError(f"Cannot both rename and remove {both[0]}", "Do one, and then the other.")
    classes = {after for name in known if (after := change.class_after(name))}
    for reference, name in (relabel or {}).items():
        image, meant = find_image(parent, record, reference), checked_name(name)
        meant = meant if meant in classes else renamed.get(meant, meant)
        if meant in change.removed or (meant not in classes and near(meant, classes)):
            hint = f"Did you mean {near(meant, classes)}?" if near(meant, classes) else ""
            raise InputError(f"The model will have no class {meant}", hint or "It is removed.")
        if meant != change.class_after(image.class_name):
            change.relabelled[image.digest] = meant
            is_rowless = image.role == "train" and image.digest not in record.memory
            if is_rowless and os.path.isfile(reference):  # past the budget, it is learnt again
                change.photos.append(Photo(os.path.abspath(reference), meant))
    change.forgotten = [*dict.fromkeys(find_image(parent, record, r).digest for r in forget)]
    if not (change.renamed or change.removed or change.relabelled or change.forgotten):
        message = "Give --rename, --remove, --relabel or --forget, with something that differs."
        raise InputError("Nothing to change", message)
    if len(left := change.edited(record).class_counts) < 2:
        message = f"The edit would leave {counted(len(left), 'class')}."
        raise InputError("A model needs two classes", message)
    preset = next_preset(parent.preset, None, {})
    return VersionPlan(str(parent.record.model), preset, change, known)


def plan_adoption(run: Run, name: str | None = None) -> VersionPlan:
    """A finished run as a new model's first version."""
    known = classes_of_teachable(run)
    name = new_model_name(name, run.record.name)
    change = Change(is_first=True, parent=str(run.path), aliases=run.aliases)
    return VersionPlan(name, next_preset(run.preset, None, {"name": name}), change, known)
