"""From a model's version in use and a change, to the next version's learner and images."""

import copy
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from birt_engine.backbones.classifier import Classifier
from birt_engine.backbones.hub import fetch_model
from birt_engine.backbones.pretrained_sizes import PretrainedSizes
from birt_engine.backbones.pretrained_weights import load_pretrained
from birt_engine.common.errors import InputError, PresetError
from birt_engine.common.progress import Progress
from birt_engine.common.task import Task
from birt_engine.config.presets.conflicts import memory_conflicts
from birt_engine.config.presets.preset import Preset
from birt_engine.data.images.image_set import Images
from birt_engine.data.layouts.table import some
from birt_engine.data.tasks.stream import TaskStream
from birt_engine.models.change import Change
from birt_engine.models.new_photos import read_photos, rows_of_photos
from birt_engine.models.next_learner import NextLearner, can_refit, carried_on, labels_of, refitted
from birt_engine.models.notices import NOT_AFRESH, score_warnings, steps_and_rate
from birt_engine.models.resize_choice import choose_squaring
from birt_engine.models.stored_version import StoredVersion, coded_images
from birt_engine.models.validation import Validation, validate
from birt_engine.models.versions import take_parent
from birt_engine.runs import events as ev
from birt_engine.runs.folder import Run
from birt_engine.runs.image_record import ImageRecord
from birt_engine.training.hardware import Hardware
from birt_engine.training.plan import Plan
from birt_engine.training.setup import Checks, Setup


@dataclass(frozen=True, kw_only=True)
class VersionSetup(Setup):
    preset: Preset  # as it is trained with
    change: Change
    parent: StoredVersion
    parent_classifier: Classifier
    all_rows: Mapping[bytes, Tensor] | None  # if it is fitted afresh
    test_rows: Mapping[bytes, Tensor]  # also of classes that it does not know yet
    validation: Validation
    choices: list[str]

    def described(self, run: Run) -> Iterator[ev.Event]:
        stream, names, counts = self.stream, self.stream.class_names, self.record.class_counts
        scores, channels = self.validation.out_of_fold, self.parent.channels
        scored = stream.train.taking(scores.rows.tolist()) if scores else stream.evaluation
        trained, held = stream.train.counts(len(names)), self.learner.memory.counts
        plan = Plan(
            self.preset, names, trained, [], channels, stream.task_counts, inherited_rows=held
        )
        yield ev.Prepared(
            tasks=[names],
            train_counts=[counts[name] for name in names],
            evaluation_counts=scored.counts(len(names)),
            evaluated_on="test",
            data_fingerprint=stream.fingerprint,
            channels=channels,
            parameters=sum(weight.numel() for weight in self.learner.backbone.parameters()),
            total_images=plan.total_images if len(stream.train) else 0,
            pretrained=self.pretrained,
            scored_on="cross-validation" if scores else "test" if len(scored) else None,
            choices=self.choices,
        )
        yield from self.notes()


def set_up_version(
    run: Run, hardware: Hardware, checks: Checks, progress: Progress
) -> VersionSetup:
    change = Change.of_run(run)
    parent, choices = _load_parent(run, change, hardware, progress)
    parent_classifier, carried = copy.deepcopy(parent.backbone.classifier), parent.restore_learner()
    parent.backbone.freeze_encoder()  # or the stored rows would go stale
    edited = change.edited(parent.record)
    new = read_photos(change.photos, edited, run.preset.data, parent.channels, progress)
    record = new.recorded_in(edited, run)
    _check_classes(run.preset, record)
    warnings = [*change.warnings, *new.warnings, *record.gaps]
    if carried is None or can_refit(parent, record, new.train):
        upcoming = refitted(parent, record, new.train, progress)
        choices.append(steps_and_rate(run.preset.training, len(upcoming.train)))
    else:
        upcoming = carried_on(parent, carried, record, change, new.train, progress)
        warnings += [NOT_AFRESH] * any((change.forgotten, change.removed, change.relabelled))
    upcoming.learner.memory.fills_budget = True
    names, test_rows = upcoming.class_names, _test_rows(parent, record, new.test, progress)
    test = coded_images(test_rows, labels_of(record, "test", names), parent.row_codec)
    validation = validate(run.preset, parent, upcoming, bool(len(test)), hardware, progress)
    scores = validation.out_of_fold
    scored = set((upcoming.train.labels[scores.rows] if scores else test.labels).tolist())
    warnings += score_warnings(names, scored, not scores, record, change)
    stream = _stream(run, upcoming, test, warnings)
    return VersionSetup(
        stream,
        stream,
        upcoming.learner,
        parent.origin,
        record,
        upcoming.tuned,
        preset=run.preset if upcoming.rows else _with_lesson_rate(run.preset, change),
        change=change,
        parent=parent,
        parent_classifier=parent_classifier,
        all_rows=upcoming.rows,
        test_rows=test_rows,
        validation=validation,
        choices=choices,
    )


def _test_rows(
    parent: StoredVersion, record: ImageRecord, new: Images, progress: Progress
) -> dict[bytes, Tensor]:
    tested = {bytes.fromhex(image.digest) for image in record.with_role("test")}
    rows = {digest: row for digest, row in parent.test_rows.items() if digest in tested}
    return rows | rows_of_photos(
        parent.backbone, new, tested - rows.keys(), parent.row_codec, progress
    )


def _load_parent(
    run: Run, change: Change, hardware: Hardware, progress: Progress
) -> tuple[StoredVersion, list[str]]:
    """With what a first version chose by itself."""
    progress("Loading the model", 0, 0)
    if parent := take_parent(run, change):
        return StoredVersion.load(parent, run.preset, hardware.device), []
    folder = fetch_model(str(run.preset.model.pretrained), progress)
    if (sizes := PretrainedSizes.of(run.preset)) and (problems := list(sizes.problems())):
        raise PresetError(run.preset.name, problems)
    backbone, origin = load_pretrained(run.preset, folder, classes=1)
    backbone.to(hardware.device)
    choices = []
    if "data.resize" not in change.settings:
        choices.append(choose_squaring(run, backbone, change.photos, progress))
    return StoredVersion(backbone, origin, copy.deepcopy(backbone.classifier)), choices


def _check_classes(preset: Preset, record: ImageRecord) -> None:
    if len(classes := record.class_counts) < 2 and not record.unrecorded_run:
        message = f"After this change it would have only {some(classes) or 'none'}."
        raise InputError("A model needs two classes", message)
    if conflicts := list(memory_conflicts(preset, len(classes))):
        raise PresetError(preset.name, [conflict.problem for conflict in conflicts])


def _with_lesson_rate(preset: Preset, change: Change) -> Preset:
    if not (rate := preset.lesson.learning_rate) or "training.learning_rate" in change.settings:
        return preset
    return preset.model_copy(
        update={"training": preset.training.model_copy(update={"learning_rate": rate})}
    )


def _stream(run: Run, upcoming: NextLearner, test: Images, warnings: list[str]) -> TaskStream:
    train, names = upcoming.train, upcoming.class_names
    classes = train.labels.unique().tolist() or list(range(len(names)))
    task = Task(torch.arange(len(train)), torch.arange(len(test)), classes, upcoming.known)
    # A checkpoint of other rows, labels or settings is of no use.
    began_with = run.record.taught_from if upcoming.known else None, run.preset.data.resize
    images = [(each.identities(), each.labels.tolist()) for each in (train, test)]
    fingerprint = hashlib.sha256(ascii((began_with, names, images)).encode()).hexdigest()
    return TaskStream(names, [task], train, test, fingerprint, [], warnings)
