"""From a parent and a change, to the learner and the images of a version or a lesson."""

import copy
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from birt_engine.backbones.classifier import Classifier
from birt_engine.common.errors import InputError, PresetError
from birt_engine.common.progress import Progress
from birt_engine.common.task import Task
from birt_engine.common.text import some
from birt_engine.config.presets.conflicts import memory_conflicts
from birt_engine.config.presets.preset import Preset
from birt_engine.data.images.image_set import Images
from birt_engine.data.tasks.stream import TaskStream
from birt_engine.models.change import Change
from birt_engine.models.comparison import compare, compare_reencoded, verdicts_by_digest
from birt_engine.models.encoder_choice import pretrained_parent, without_needless_second
from birt_engine.models.evidence import gather_evidence
from birt_engine.models.guard import objections
from birt_engine.models.new_photos import NewPhotos, read_photos, rows_of_photos
from birt_engine.models.next_learner import NextLearner, labels_of, next_learner
from birt_engine.models.notices import (
    NOT_AFRESH,
    measured_on,
    past_budget,
    score_warnings,
    share_of_second,
    steps_and_rate,
    were_set_aside,
)
from birt_engine.models.parent import Parent, coded_images
from birt_engine.models.scoring import score
from birt_engine.models.set_aside import photos_to_set_aside, set_aside
from birt_engine.models.trainer import ChangeTrainer
from birt_engine.models.validation import Validation, validate
from birt_engine.runs import events as ev
from birt_engine.runs.assessment import Verdict
from birt_engine.runs.folder import Run
from birt_engine.runs.image_record import ImageRecord
from birt_engine.runs.saved_files import FEATURES, MEMORY, TEST
from birt_engine.training.artifacts import Outcome
from birt_engine.training.hardware import Hardware
from birt_engine.training.learner.encoding import encoded
from birt_engine.training.learner.known_images import trained_identities, untrained_rows
from birt_engine.training.learner.scoring import answer
from birt_engine.training.loop.trainer import Host, Trainer
from birt_engine.training.plan import Plan
from birt_engine.training.setup import Checks, Setup, sample_by_class, with_data


@dataclass(frozen=True)
class ChangeSetup(Setup):
    change: Change
    parent: Parent
    parent_classifier: Classifier
    upcoming: NextLearner
    new: NewPhotos
    test_rows: Mapping[bytes, Tensor]  # also of classes that it does not know yet
    validation: Validation
    choices: list[str]
    reencoded: Run | None  # the version that it follows, if its `parent` is a pretrained network

    def trainer(self, hardware: Hardware, host: Host) -> Trainer:
        return ChangeTrainer(self, hardware, host)

    @property
    def plan(self) -> Plan:
        learnt = self.stream.task_counts[-1:]
        return replace(super().plan, task_counts=learnt, inherited_rows=self.learner.memory.counts)

    def prepared(self) -> ev.Prepared:
        stream, names, counts = self.stream, self.stream.class_names, self.record.class_counts
        scores = self.validation.out_of_fold
        scored = stream.train.taking(scores.rows.tolist()) if scores else stream.evaluation
        source = "test" if stream.has_test_split else "held out"
        prepared = super().prepared()
        fields = {
            "tasks": stream.task_names if len(stream.tasks) > 1 else [names],
            "train_counts": [counts[name] for name in names],
            "evaluation_counts": scored.counts(len(names)),
            "total_images": prepared.total_images if self.upcoming.is_trained else 0,
            "scored_on": "cross-validation" if scores else source if len(scored) else None,
            "choices": self.choices,
        }
        return prepared.model_copy(update=fields)

    def outcome(self, run: Run, trainer: Trainer, headline: Classifier) -> Outcome:
        parent, memory, features = self.parent, self.learner.memory, self.validation.features
        features = {digest: features[digest] for digest in memory.digests} if features else {}
        assessment, calibration = score(run, trainer, self, headline, features)
        events: list[ev.Event] = []
        if self.reencoded:
            events.append(compare_reencoded(self.reencoded, self.record, assessment))
        elif not self.change.is_first:
            events.append(self._compared(trainer, headline, verdicts_by_digest(assessment)))
        is_whole = bool(self.upcoming.rows) and len(memory) == len(self.stream.train)
        if self.upcoming.rows and not is_whole:
            events.append(ev.Noted(level="warning", text=past_budget(memory), about_results=True))
        return Outcome(
            assessment,
            calibration,
            self.test_rows if run.record.model else self._sampled_test_rows(),
            features,
            parent.untrained,
            keeps_learner=not is_whole,
            parent=parent.run,
            parent_rows={MEMORY: parent.rows, TEST: parent.test_rows, FEATURES: parent.features},
            events=events,
        )

    def _sampled_test_rows(self) -> dict[bytes, Tensor]:
        """A lesson keeps only a few of each class, as any run does."""
        images, digests = self.stream.evaluation, self.stream.evaluation.identities()
        kept = sample_by_class(images, range(len(images)), self.preset.keep.held_out)
        return {digests[row]: self.test_rows[digests[row]] for row in kept}

    @torch.no_grad()
    def _compared(
        self, trainer: Trainer, headline: Classifier, now: Mapping[str, Verdict]
    ) -> ev.Compared:
        parent, images = self.parent, self.stream.evaluation
        # For a photo that the parent has learnt, only its stored answer out of fold counts.
        stored = verdicts_by_digest(parent.run.evaluation() if parent.run else None)
        before = {digest: verdict.predicted for digest, verdict in stored.items()}
        if rows := untrained_rows(images, trained_identities(parent.record)):
            chunks = encoded(trainer.backbone, images, torch.tensor(rows), trainer.host.poll)
            labels = answer(self.parent_classifier, chunks).logits.argmax(dim=1).tolist()
            digests = [images.identities()[row].hex() for row in rows]
            before |= zip(digests, map(parent.class_names.__getitem__, labels), strict=True)
        compared = compare(
            parent.class_names,
            parent.record,
            self.change,
            self.record,
            now,
            before,
            self.new.taught,
            {d.hex() for d in self.new.test.identities()} if self.change.holds_out else None,
        )
        if self.upcoming.is_trained:
            evidence = gather_evidence(self, trainer, headline, now, before)
            compared.objections = objections(evidence)
        return compared


def set_up_change(
    run: Run,
    change: Change,
    parent_run: Run | None,
    hardware: Hardware,
    checks: Checks,
    progress: Progress,
) -> ChangeSetup:
    progress("Loading the model", 0, 0)
    choices: list[str] = []
    if parent_run and not change.reencodes:
        parent = Parent.load(parent_run, run.preset, hardware.device)
    else:
        parent, choices = pretrained_parent(run, change, hardware, progress)
    parent_classifier = copy.deepcopy(parent.backbone.classifier)
    parent.restore_learner()
    reencoded = parent_run if change.reencodes else None
    edited = change.edited(reencoded.image_record() if reencoded else parent.record)
    new = read_photos(run, change, edited, parent, progress)
    if (grey_range := new.data.grey_range) != run.preset.data.grey_range:
        run.update_record(preset=with_data(run.preset, grey_range=grey_range))
        parent.backbone.preset = with_data(parent.backbone.preset, grey_range=grey_range)
    parent, reasons = without_needless_second(run, change, parent, new.train, hardware, progress)
    choices += reasons
    record = new.read_again(edited) if reencoded else new.recorded_in(edited, run)
    test_rows = _test_rows(parent, record, new.test, progress)
    if run.record.model:  # a run that begins a model has rows for only some of its test images
        images = (
            i for i in record.images if i.role == "train" or bytes.fromhex(i.digest) in test_rows
        )
        record = record.holding(images)
    _check_classes(run.preset, edited, record)
    upcoming = next_learner(parent, record, change, new.train, progress)
    names, warnings = upcoming.class_names, [*change.warnings, *new.warnings, *record.gaps]
    if parent.untrained and (aside := photos_to_set_aside(upcoming, parent.record, record)):
        rows = upcoming.rows or rows_of_photos(
            parent.backbone, new.train, aside, parent.row_codec, progress
        )
        test_rows |= {digest: rows[digest] for digest in aside}
        upcoming, record = set_aside(aside, upcoming, record)
        warnings.append(were_set_aside(len(aside)))
    test = coded_images(
        test_rows, _scored_labels(record, names, test_rows), parent.row_codec, record
    )
    validation = validate(run.preset, parent, upcoming, bool(len(test)), hardware, progress)
    if (share := validation.second_share) is not None:
        upcoming.learner.backbone.classifier.head.get_buffer("share").fill_(share)
        choices.append(share_of_second(share))
    warnings += score_warnings(upcoming, validation, test, record, change)
    if upcoming.rows and upcoming.is_trained:
        choices.append(steps_and_rate(run.preset.training, len(upcoming.train)))
    elif not upcoming.rows and (change.forgotten or change.removed or change.relabelled):
        warnings.append(NOT_AFRESH)
    tasks = _tasks(upcoming, test, None if run.record.model else new)
    if len(tasks) > 1:
        warnings.append(measured_on(len(tasks[0].evaluation)))
    fingerprint = _fingerprint(run, upcoming, test)
    stream = TaskStream(
        names, tasks, upcoming.train, test, fingerprint, new.notes, warnings, not change.holds_out
    )
    setup = ChangeSetup(
        run.preset if upcoming.rows else _with_lesson_rate(run.preset, change),
        stream,
        new.train,
        parent.channels,
        upcoming.learner,
        parent.origin,
        record,
        change,
        parent,
        parent_classifier,
        upcoming,
        new,
        test_rows,
        validation,
        choices + new.notes if run.record.model else choices,
        reencoded,
    )
    if len(upcoming.train):
        checks.plan(setup.plan)
    return setup


def _test_rows(
    parent: Parent, record: ImageRecord, new: Images, progress: Progress
) -> dict[bytes, Tensor]:
    tested = {bytes.fromhex(image.digest) for image in record.with_role("test")}
    rows = {digest: row for digest, row in parent.test_rows.items() if digest in tested}
    return rows | rows_of_photos(
        parent.backbone, new, tested - rows.keys(), parent.row_codec, progress
    )


def _scored_labels(
    record: ImageRecord, names: list[str], test_rows: Mapping[bytes, Tensor]
) -> dict[bytes, int]:
    trained = record.trained_groups
    return {
        digest: label
        for digest, label in labels_of(record, "test", names).items()
        if digest in test_rows and record.by_digest[digest.hex()].group not in trained
    }


def _check_classes(preset: Preset, before_photos: ImageRecord, record: ImageRecord) -> None:
    classes = record.class_counts
    if lost := [name for name in before_photos.class_counts if name not in classes]:
        raise InputError(
            f"The lesson would remove the class {lost[0]}",
            "It gives every photo of that class another label. Check the labels. To merge or "
            "remove a class on purpose, use `birt-tui edit` with --rename or --remove.",
        )
    if len(classes) < 2 and not record.unrecorded_run:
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


def _tasks(upcoming: NextLearner, test: Images, lesson: NewPhotos | None) -> list[Task]:
    """In a lesson's accuracy matrix, a first task stands for all that the parent knew."""
    train, rows = upcoming.train, torch.arange(len(test))
    classes = train.labels.unique().tolist() or list(range(len(upcoming.class_names)))
    task = Task(torch.arange(len(train)), rows, classes, upcoming.known)
    own = set(lesson.test.identities()) if lesson and len(train) else set()
    is_own = torch.tensor([digest in own for digest in test.identities()], dtype=torch.bool)
    is_own |= test.labels >= upcoming.known
    if not own or is_own.all() or not is_own.any():
        return [task]
    earlier = Task(rows[:0], rows[~is_own], list(range(upcoming.known)), known=0)
    return [earlier, replace(task, evaluation=rows[is_own])]


def _fingerprint(run: Run, upcoming: NextLearner, test: Images) -> str:
    """Of all that the result depends on. A checkpoint with another one is of no use."""
    parent = run.inherited_path if run.record.inherited else None
    began_with = (
        Run(parent).finished().prepared.data_fingerprint if parent else run.record.taught_from
    )
    is_carried_on = upcoming.known or not upcoming.is_trained
    start = began_with if is_carried_on else None, run.preset.data.resize
    images = [(each.identities(), each.labels.tolist()) for each in (upcoming.train, test)]
    return hashlib.sha256(ascii((start, upcoming.class_names, images)).encode()).hexdigest()
