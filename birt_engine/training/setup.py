"""From a run's preset to its tasks and its untrained learner."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from birt_engine.backbones.architecture import Origin
from birt_engine.backbones.classifier import Classifier
from birt_engine.backbones.factory import build_backbone
from birt_engine.backbones.hub import fetch_model
from birt_engine.backbones.pretrained_weights import load_pretrained
from birt_engine.common.errors import InputError, PresetError
from birt_engine.common.progress import Progress
from birt_engine.data.tasks.stream import TaskStream, load_stream
from birt_engine.runs import events as ev
from birt_engine.runs.folder import Run
from birt_engine.runs.image_record import ImageRecord
from birt_engine.training.hardware import Hardware
from birt_engine.training.learner.encoded_cache import encode_once
from birt_engine.training.learner.known_images import as_known, identified, without_leaks
from birt_engine.training.learner.learner import Learner
from birt_engine.training.learner.method_modules import add_method_modules
from birt_engine.training.plan import Plan, plan_run


@dataclass(frozen=True)
class Setup:
    stream: TaskStream  # as it was read, with pixels
    inputs: TaskStream  # as it is learnt: with g's outputs, if g is frozen from the start
    learner: Learner
    pretrained: Origin | None
    record: ImageRecord  # of its ancestors' images and its own
    tuned: Classifier | None = None  # a lesson's parent's fine-tuned f_w
    relabelled: int = 0

    def described(self, run: Run) -> Iterator[ev.Event]:
        stream, classes, inherited = self.stream, len(self.stream.class_names), run.record.inherited
        plan = plan_of(run, stream)
        yield ev.Prepared(
            tasks=stream.task_names,
            train_counts=stream.train.counts(classes),
            evaluation_counts=stream.evaluation.counts(classes),
            evaluated_on=run.preset.evaluated_on,
            data_fingerprint=stream.fingerprint,
            channels=stream.channels,
            parameters=sum(weight.numel() for weight in self.learner.backbone.parameters()),
            total_images=plan.total_images,
            task_names=[task.name for task in stream.tasks if task.name],
            pretrained=self.pretrained,
            inherited_classes=inherited.class_names if inherited else [],
            scored_on="test" if stream.has_test_split else "held out",
            relabelled=self.relabelled,
        )
        yield from (ev.Noted(level="warning", text=doubt) for doubt in plan.doubts)
        yield from self.notes()

    def notes(self) -> Iterator[ev.Event]:
        yield from (ev.Noted(text=note) for note in self.stream.notes)
        for warning in self.stream.warnings:
            yield ev.Noted(level="warning", text=warning, about_results=True)


def plan_of(run: Run, stream: TaskStream) -> Plan:
    classes, inherited = len(stream.class_names), run.record.inherited
    return Plan(
        run.preset,
        stream.class_names,
        stream.train.counts(classes),
        stream.evaluation.counts(classes),
        stream.channels,
        stream.task_counts,
        inherited_rows=inherited.rows_held if inherited else [],
    )


@dataclass(frozen=True)
class Checks:
    """Each raises InputError, before the slow work that it would waste."""

    plan: Callable[[Plan], None]
    stream: Callable[[TaskStream], None]


def set_up_run(run: Run, hardware: Hardware, checks: Checks, progress: Progress) -> Setup:
    preset, name = run.preset, run.preset.model.pretrained
    _check_early(run, checks, progress)
    if folder := fetch_model(name, progress) if name else None:
        _check_early(run, checks, progress)  # now with the model's true sizes
    stream = load_stream(preset, progress, mapped=bool(name))
    train, evaluation = identified(ImageRecord(), stream.train, stream.evaluation)
    stream = replace(stream, train=train, evaluation=evaluation)
    # A benchmark's test set stays as it was published, and so does that of a run under way.
    if preset.data.dataset == "folder" and run.record.records_images:
        stream = without_leaks(stream)
    checks.stream(stream)
    origin, classes = None, len(stream.class_names)
    if folder:
        progress("Loading the model", 0, 0)
        pretrained, origin = load_pretrained(preset, folder, classes)
        _refuse_other_weights(run, origin)
    backbone = pretrained if folder else build_backbone(preset, stream.channels, classes)
    add_method_modules(backbone, preset)
    backbone.to(hardware.device).adapt(stream.train.pixels.__getitem__, stream.tasks[0].train)
    inputs = stream
    if backbone.is_frozen:
        train, evaluation = encode_once(backbone, [stream.train, stream.evaluation], progress)
        inputs = replace(stream, train=train, evaluation=evaluation)
    return Setup(
        stream, inputs, Learner(preset, backbone), origin, recorded(ImageRecord(), stream, run)
    )


def recorded(record: ImageRecord, stream: TaskStream, run: Run) -> ImageRecord:
    """With the stream's images too."""
    train = as_known(stream.train, stream.class_names, "train", run.id)
    return record.extended(
        [*train, *as_known(stream.evaluation, stream.class_names, "test", run.id)]
    )


def _check_early(run: Run, checks: Checks, progress: Progress) -> None:
    """Nobody should wait for a download or for decoding to learn that the preset is wrong."""
    try:
        plan = plan_run(run.preset, progress)
    except PresetError:
        raise
    except InputError:
        return  # loading reports the folders' faults, together with the unreadable images
    checks.plan(plan)


def _refuse_other_weights(run: Run, origin: Origin) -> None:
    prepared = run.history().prepared
    if prepared and (then := prepared.pretrained) and then.sha256 != origin.sha256:
        revision = f", revision {then.revision}" if then.revision else ""
        raise InputError(
            f"The pretrained model of run {run.id} has changed",
            f"It began with {then.name}{revision}, of SHA-256 {then.sha256}. "
            "Restore those weights, or start a new run.",
        )
