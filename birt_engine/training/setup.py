"""From a run's preset to its tasks and its untrained learner, and from its end to its score."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from birt_engine.backbones.architecture import Origin
from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.classifier import Classifier
from birt_engine.backbones.factory import build_backbone
from birt_engine.backbones.hub import fetch_model
from birt_engine.backbones.pretrained_weights import load_pretrained
from birt_engine.backbones.sizes import Settings
from birt_engine.common.errors import InputError, PresetError
from birt_engine.common.progress import Progress, no_progress
from birt_engine.common.randomness import generator_for
from birt_engine.config.presets.preset import Preset
from birt_engine.data.images.image_set import Images
from birt_engine.data.tasks.stream import TaskStream, load_stream
from birt_engine.runs import events as ev
from birt_engine.runs.assessment import Assessment
from birt_engine.runs.folder import Run
from birt_engine.runs.image_record import ImageRecord
from birt_engine.training.artifacts import Outcome
from birt_engine.training.hardware import Hardware
from birt_engine.training.learner.encoded_cache import encode_once
from birt_engine.training.learner.encoding import encoded
from birt_engine.training.learner.known_images import (
    as_known,
    identified,
    trained_identities,
    untrained_rows,
    without_leaks,
)
from birt_engine.training.learner.learner import Learner
from birt_engine.training.learner.method_modules import add_method_modules
from birt_engine.training.learner.scoring import answer, score_held_out
from birt_engine.training.loop.trainer import Host, Trainer
from birt_engine.training.plan import Plan, plan_run

_ROWS_FOR_A_THRESHOLD = 200


@dataclass(frozen=True)
class Setup:
    """All that a run trains with. A change to a finished run has a subclass."""

    preset: Preset
    stream: TaskStream  # as it is learnt: with g's outputs, if g is frozen from the start
    pictures: Images  # the training images as they were read, for thumbnails
    channels: int
    learner: Learner
    pretrained: Origin | None
    record: ImageRecord  # of its ancestors' images and its own

    def trainer(self, hardware: Hardware, host: Host) -> Trainer:
        return Trainer(self.preset, self.learner, self.stream, hardware, host)

    @property
    def plan(self) -> Plan:
        return plan_of(self.preset, self.stream, self.channels)

    def prepared(self) -> ev.Prepared:
        stream, plan = self.stream, self.plan
        return ev.Prepared(
            tasks=stream.task_names,
            train_counts=plan.train_counts,
            evaluation_counts=plan.evaluation_counts,
            evaluated_on=self.preset.evaluated_on,
            data_fingerprint=stream.fingerprint,
            channels=self.channels,
            parameters=sum(weight.numel() for weight in self.learner.backbone.parameters()),
            total_images=plan.total_images if len(stream.train) else 0,
            task_names=[task.name for task in stream.tasks if task.name],
            pretrained=self.pretrained,
            scored_on="test" if stream.has_test_split else "held out",
        )

    def described(self, run: Run) -> Iterator[ev.Event]:
        yield self.prepared()
        if not run.record.model:  # the settings of `learn` are not its user's concern
            yield from (ev.Noted(level="warning", text=doubt) for doubt in self.plan.doubts)
        yield from (ev.Noted(text=note) for note in self.stream.notes)
        for warning in self.stream.warnings:
            yield ev.Noted(level="warning", text=warning, about_results=True)

    @torch.no_grad()
    def outcome(self, run: Run, trainer: Trainer, headline: Classifier) -> Outcome:
        """Score the trained model, and choose the test rows that it keeps."""
        backbone, poll, images = trainer.backbone, trainer.host.poll, trainer.evaluation_images
        names, keep = self.stream.class_names, self.preset.keep
        with trainer.hardware.autocast():
            answers = answer(headline, encoded(backbone, images, torch.arange(len(images)), poll))
        unseen = untrained_rows(images, trained_identities(self.record))
        each = max(keep.held_out, math.ceil(_ROWS_FOR_A_THRESHOLD / len(names)))
        sample, identities = sample_by_class(images, unseen, each), images.identities()
        calibration, verdicts = score_held_out(images, answers, names, keep, unseen, sample)
        assessment = Assessment(
            class_names=names,
            verdicts=verdicts,
            source=f"the {self.preset.evaluated_on} images of run {run.id}",
            warnings=self.stream.warnings,
            trained_on=len(images) - len(unseen),
            digests=[identity.hex() for identity in identities],
            promise=calibration["promise"],
        )
        test_rows: dict[bytes, Tensor] = {}
        if len(kept := sample_by_class(images, unseen, keep.held_out)):
            tokens = torch.cat([chunk.half() for chunk in encoded(backbone, images, kept, poll)])
            test_rows.update(zip((identities[row] for row in kept), tokens, strict=True))
        return Outcome(assessment, calibration, test_rows)


def sample_by_class(images: Images, among: Sequence[int], each: int) -> Tensor:
    """Up to that many rows of each class. At random, as neighbouring photos are often alike."""
    allowed = torch.tensor(among, dtype=torch.int64)
    samples = [allowed[:0]]
    for label in images.labels.unique().tolist():
        rows = images.rows_of(label, allowed)
        samples.append(rows[generator_for(label, "kept").permutation(len(rows))[:each]])
    return torch.cat(samples)


def plan_of(preset: Preset, stream: TaskStream, channels: int) -> Plan:
    names = stream.class_names
    counts = stream.train.counts(len(names)), stream.evaluation.counts(len(names))
    return Plan(preset, names, *counts, channels, stream.task_counts)


@dataclass(frozen=True)
class Checks:
    """Each raises InputError, before the slow work that it would waste."""

    plan: Callable[[Plan], None]
    stream: Callable[[TaskStream], None]


def set_up_run(run: Run, hardware: Hardware, checks: Checks, progress: Progress) -> Setup:
    preset, name = run.preset, run.preset.model.pretrained
    _check_early(run, checks, progress)
    if name:
        fetch_model(name, progress)
        _check_early(run, checks, progress)  # now with the model's true sizes
    stream = load_stream(preset, progress, mapped=bool(name))
    if stream.data and stream.data.grey_range != preset.data.grey_range:
        run.update_record(preset=(preset := with_data(preset, grey_range=stream.data.grey_range)))
    train, evaluation = identified(ImageRecord(), stream.train, stream.evaluation)
    stream = replace(stream, train=train, evaluation=evaluation)
    if preset.data.dataset == "folder":  # a benchmark's test set stays as it was published
        stream = without_leaks(stream)
    checks.stream(stream)
    origin, classes = None, len(stream.class_names)
    if name:
        progress("Loading the model", 0, 0)
        backbone, origin = load_for_run(run, preset, classes, hardware, progress)
    else:
        backbone = build_backbone(preset, stream.channels, classes)
    add_method_modules(backbone, preset)
    backbone.to(hardware.device).adapt(stream.train.pixels.__getitem__, stream.tasks[0].train)
    inputs = stream
    if backbone.is_frozen:
        train, evaluation = encode_once(backbone, [stream.train, stream.evaluation], progress)
        inputs = replace(stream, train=train, evaluation=evaluation)
    names = stream.class_names
    images = [*as_known(stream.train, names, "train", run.id)]
    images += as_known(stream.evaluation, names, "test", run.id)
    folders = [preset.data.path] if preset.data.path else []
    record = ImageRecord(folders=folders).extended(images)
    learner = Learner(preset, backbone)
    return Setup(preset, inputs, stream.train, stream.channels, learner, origin, record)


def load_for_run(
    run: Run, preset: Preset, classes: int, hardware: Hardware, progress: Progress = no_progress
) -> tuple[Backbone, Origin]:
    """The preset's pretrained network. A run that has begun must find the weights that it had."""
    folder, began = fetch_model(str(preset.model.pretrained), progress), run.history().prepared
    recorded = began.pretrained if began else None
    return load_pretrained(preset, folder, classes, hardware.device, recorded, progress)


def with_data(preset: Settings, **settings: object) -> Settings:
    """For the ways of reading images that a run settles for itself, and then stores."""
    return preset.model_copy(update={"data": preset.data.model_copy(update=settings)})


def _check_early(run: Run, checks: Checks, progress: Progress) -> None:
    """Nobody should wait for a download or for decoding to learn that the preset is wrong."""
    try:
        plan = plan_run(run.preset, progress)
    except PresetError:
        raise
    except InputError:
        return  # loading reports the folders' faults, together with the unreadable images
    checks.plan(plan)
