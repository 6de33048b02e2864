"""From what a user asks for to a checked change, and to its queued run. Needs no torch."""

import os
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from birt_engine.common.errors import InputError
from birt_engine.common.paths import runs_folder
from birt_engine.common.progress import Progress, no_progress
from birt_engine.common.text import counted, some
from birt_engine.config.presets.fields import flatten
from birt_engine.config.presets.preset import Preset
from birt_engine.inference.sorting.copying import folder_names
from birt_engine.models.change import Change, Photo
from birt_engine.models.class_names import Naming, checked_name, match_names, near, other_reading
from birt_engine.models.downloads import download_notes
from birt_engine.models.erasing import finish_removals
from birt_engine.models.packing import add_copy
from birt_engine.models.photos import (
    content_digests,
    find_image,
    is_one_photo,
    left_out_warning,
    photos_to_learn,
    photos_to_test,
    without_erased,
)
from birt_engine.models.settings import (
    adopted_preset,
    checked_settings,
    first_preset,
    lesson_settings,
    next_preset,
)
from birt_engine.runs.folder import PRESET_FILE, Run
from birt_engine.runs.lineage import Inheritance
from birt_engine.runs.lookup import RunReference, as_finished_run
from birt_engine.runs.model_file import new_model_name
from birt_engine.training.plan import Plan

Paths = Sequence[str | Path]


@dataclass(frozen=True)
class ChangePlan:
    """A change that has been checked. Without a model's name, it makes a lesson of a run."""

    model: str | None
    parent: Run | None
    preset: Preset
    change: Change
    naming: Naming = field(default_factory=lambda: Naming({}, {}))
    notes: Sequence[str] = ()

    @property
    def classes_before(self) -> list[str]:
        return self.parent.finished().class_names if self.parent else []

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

    @property
    def training(self) -> Plan:
        """Of learning its photos, among all the classes."""
        names, taught = [*self.classes_before, *self.new], self.taught
        tested = Counter(photo.class_name for photo in self.change.photos if photo.role == "test")
        held = self.parent.summary().buffer if self.parent else {}
        return Plan(
            self.preset,
            names,
            [taught[name] for name in names],
            [tested[name] for name in names],
            self.parent.finished().prepared.channels if self.parent else 3,
            [{label: taught[name] for label, name in enumerate(names) if taught[name]}],
            inherited_rows=[held.get(name, 0) for name in self.classes_before],
        )

    def make_run(self) -> Run:
        """A queued run. A lesson gets its own copy of its parent, which may then be deleted."""
        self.naming.refuse_doubts()
        if self.model or not (parent := self.parent):
            return Run.create(
                self.preset, self.change.write, model=self.model, change=str(self.change)
            )
        parent.check_files()

        def inherit(folder: Path) -> None:
            self.change.write(folder)
            parent.copy_to(folder)

        inherited = Inheritance(chain=parent.summary().chain, class_names=self.classes_before)
        return Run.create(self.preset, inherit, taught_from=parent.id, inherited=inherited)


def teachable(reference: RunReference) -> RunReference:
    """A version's folder that was copied here alone first becomes a model of this home."""
    finish_removals()
    run = as_finished_run(reference)
    if run.record.model and run.path.parent != runs_folder():
        return str(add_copy(run, None).record.model)
    return reference


def open_version(model: RunReference) -> tuple[Run, Change]:
    """A listed version, and an empty change of it. The version in use is followed, not pinned."""
    finish_removals()
    run = as_finished_run(model)
    if not (listed := run.listing_model()):
        raise InputError(
            f"Run {run.id} is not a version of a model here",
            f"`birt-tui models add {run.reference}` makes a model of it.",
        )
    is_in_use = model in (listed.name, "latest") or listed.in_use == run.record.version
    return run, Change(parent=None if is_in_use else run.id, planned_on=run.id, model_id=listed.id)


def _classes_of_teachable(parent: Run) -> list[str]:
    if parent.finished().saved.learner_sha256 is None:
        raise InputError(
            f"Run {parent.id} cannot be taught",
            "It kept no memory. Train it again, and teach that: "
            f"birt-tui run {shlex.quote(str(parent.path / PRESET_FILE))}",
        )
    parent.record.require_method()
    return parent.finished().class_names


def _folders_among(*paths: str | Path | None) -> list[str]:
    named = (os.path.abspath(os.path.expanduser(path)) for path in paths if path is not None)
    return [path for path in named if not is_one_photo(path)]


def plan_learning(
    path: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    name: str | None = None,
    test: str | Path | None = None,
    fast: bool = False,
    progress: Progress = no_progress,
) -> ChangePlan:
    settings, folder = checked_settings(overrides, fast), os.path.abspath(os.path.expanduser(path))
    name = new_model_name(name, Path(folder).name)
    preset = first_preset(name, path, settings)
    change = Change(is_first=True, settings=settings, folders=_folders_among(path, test))
    change.photos = photos_to_learn(path, preset.data, change.warnings, progress)
    if test is not None:
        change.photos = [photo for photo in change.photos if photo.role == "train"]
        change.photos += photos_to_test(test, preset, settings, change.warnings, progress, ())
    plan = ChangePlan(name, None, preset, change, notes=download_notes(preset))
    _refuse_unrelated_test(change.photos, plan.taught)
    return plan


def plan_teaching(
    taught: RunReference,
    paths: Paths = (),
    overrides: Mapping[str, Any] | None = None,
    *,
    class_name: str | None = None,
    photos: Iterable[Photo] = (),
    aliases: Mapping[str, str] | None = None,
    test: str | Path | None = None,
    force: bool = False,
    progress: Progress = no_progress,
) -> ChangePlan:
    """Of a model or a finished run. `photos` are files that the user has labelled, in a review."""
    parent, folders = as_finished_run(taught), _folders_among(*paths)
    if model := parent.record.model:
        (parent, change), settings = open_version(taught), checked_settings(overrides)
    else:
        # As a run does with its own data, it holds out a share of one folder to be scored on.
        change = Change(holds_out=len(paths) == len(folders) == 1 and test is None)
        named_after = [*folders, test or "photos"][0]
        settings = lesson_settings(parent, named_after, flatten(overrides or {}))
    known, aliases, notes = _classes_of_teachable(parent), dict(aliases or {}), []
    change.settings, change.force, change.folders = settings, force, _folders_among(*paths, test)
    found = [
        photo._replace(
            file=os.path.abspath(photo.file),
            class_name=checked_name(photo.class_name),
            is_named=True,
        )
        for photo in photos
    ]
    for path in paths:
        data = next_preset(parent.preset, path, settings).data
        own = photos_to_learn(path, data, change.warnings, progress, known, class_name)
        if not class_name:
            names = list(dict.fromkeys(photo.class_name for photo in own))
            notes += other_reading(path, names, known, bool(aliases) or "data.classes" in settings)
        found += own
    if test is not None:
        tests = photos_to_test(test, parent.preset, settings, change.warnings, progress, known)
        found = [photo for photo in found if photo.role == "train"] + tests
    if not found and not (model and settings):
        raise InputError("Nothing to teach", "Give a path of photos, or --test.")
    names = list(dict.fromkeys(photo.class_name for photo in found))
    naming = match_names(names, known, aliases, _aliases_of(parent))
    change.aliases = aliases and {name: naming.aliases[name] for name in aliases}
    change.photos = [
        photo._replace(class_name=naming.aliases.get(photo.class_name, photo.class_name))
        for photo in found
    ]
    if (record := parent.image_record()).erased:  # so that a waiting change holds no such name
        change.photos = without_erased(change.photos, content_digests(found, progress), record)
        change.warnings += left_out_warning(len(found) - len(change.photos))
    if change.holds_out:
        change.class_name, change.warnings = class_name and change.photos[0].class_name, []
        change.aliases = {name: naming.aliases[name] for name in naming.aliases.keys() & names}
    # The preset outlives a photo that is forgotten, so it holds no photo's own path.
    last = folders[-1] if folders else None
    plan = ChangePlan(
        model, parent, next_preset(parent.preset, last, settings), change, naming, notes
    )
    if not naming.doubtful:
        _refuse_unrelated_test(change.photos, [*known, *plan.taught])
    if "model.encoder_precision" in settings:
        change.warnings.append("The encoder keeps the precision that its rows were made with.")
    if plan.taught and not parent.finished().saved.refits:
        change.warnings += _crowding(plan.training)
    return plan


def _aliases_of(parent: Run) -> dict[str, str]:
    """Its classes' earlier names, and the names of the folders that `sort --out` gives them."""
    known = parent.finished().class_names
    sorted_into = {
        folder: name for name, folder in folder_names(known).items() if folder not in known
    }
    return sorted_into | parent.aliases


def _crowding(plan: Plan) -> list[str]:
    """Only where the lesson takes rows from a class, or leaves the new ones as few."""
    is_full = plan.memory_rows // len(plan.class_names) <= max(plan.inherited_rows)
    return [plan.crowding] if plan.crowding and is_full else []


def _refuse_unrelated_test(photos: Sequence[Photo], classes: Iterable[str]) -> None:
    tested = dict.fromkeys(photo.class_name for photo in photos if photo.role == "test")
    if tested and tested.keys().isdisjoint(classes := list(classes)):
        raise InputError(
            "The test photos are of none of the model's classes",
            f"They are of {some(tested)}, and the model has {some(classes)}.",
        )


def plan_edit(
    model: RunReference,
    *,
    rename: Mapping[str, str] | None = None,
    remove: Iterable[str] = (),
    relabel: Mapping[str | Path, str] | None = None,
    forget: Iterable[str | Path] = (),
    force: bool = False,
) -> ChangePlan:
    """Classes go by their names before the edit. A photo may also be given a class's new name."""
    parent, change = open_version(model)
    record, known = parent.image_record(), _classes_of_teachable(parent)
    remove = [remove] if isinstance(remove, str) else remove
    forget = [forget] if isinstance(forget, str | Path) else forget
    renamed = {old: checked_name(new) for old, new in (rename or {}).items() if old != new}
    change.renamed, change.removed, change.force = renamed, [*dict.fromkeys(remove)], force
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
                change.photos.append(Photo(os.path.abspath(reference), meant, is_named=True))
    change.forgotten = [*dict.fromkeys(find_image(parent, record, r).digest for r in forget)]
    if not (change.renamed or change.removed or change.relabelled or change.forgotten):
        message = "Give --rename, --remove, --relabel or --forget, with something that differs."
        raise InputError("Nothing to change", message)
    if len(left := change.edited(record).class_counts) < 2:
        message = f"The edit would leave {counted(len(left), 'class')}."
        raise InputError("A model needs two classes", message)
    preset = next_preset(parent.preset, None, {})
    return ChangePlan(parent.record.model, parent, preset, change)


def plan_adoption(run: Run, name: str | None = None) -> ChangePlan:
    """A finished run as a new model's first version."""
    _classes_of_teachable(run)
    name = new_model_name(name, run.record.name)
    change = Change(is_first=True, parent=str(run.path))
    return ChangePlan(name, run, adopted_preset(run.preset, name), change)
