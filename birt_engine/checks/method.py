"""Trying a method on a few digits: its training, exact resume, saved model and a lesson."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

from birt_engine.backbones.factory import build_backbone
from birt_engine.checks.sandbox import temporary_home, write_digits, write_random_model
from birt_engine.common.control import Control
from birt_engine.common.errors import InputError, PresetError
from birt_engine.common.tensor_files import read_tensors, under
from birt_engine.config.presets.loading import build_preset
from birt_engine.inference.predictor import Predictor
from birt_engine.methods.registry import find_method, method_named
from birt_engine.models.execution import resume
from birt_engine.models.planning import plan_teaching
from birt_engine.runs import events as ev
from birt_engine.runs.folder import Run
from birt_engine.training.learner.method_modules import add_method_modules

_STOPS = 5
_TOLERANCE = 0.02  # of a probability
_SHORT = {
    "data.dataset": "folder",
    "data.image_size": 8,
    "data.tasks": 3,
    "model.width": 16,
    "model.heads": 2,
    "model.mlp_width": 32,
    "model.blocks": 3,
    "model.encoder_blocks": 1,
    "training.epochs": 2,
    "training.batch_size": 6,
    "training.weight_decay": 0.0,  # so that only a gradient moves a weight
    "memory.size": 24,
    "finetune.epochs": 1,
    "runtime.device": "cpu",
}


class Finding(NamedTuple):
    backbone: str
    check: str
    fault: str | None


class _CheckFailedError(Exception):
    """With what is wrong, and what to do about it."""


def check_method(spelling: str, overrides: Mapping[str, Any]) -> list[Finding]:
    """On a new and on a pretrained backbone. It leaves no run and no cache behind."""
    method = method_named(name := find_method(spelling) or spelling)
    findings: list[Finding] = []
    with temporary_home() as home:
        settings = _SHORT | {"method": name, "data.path": write_digits(home / "first", range(6))}
        lesson = write_digits(home / "lesson", range(6, 8))
        backbones = {} if method.needs_pretrained else {"from scratch": None}
        for label, model in (backbones | {"pretrained": write_random_model(home / "vit")}).items():
            chosen = {**settings, "model.pretrained": model, **overrides}
            trial = _Trial(Run.create(build_preset(chosen, "of the check")), lesson)
            findings.append(Finding(label, "training", _fault_of(trial.train)))
            if trial.run.history().status == "finished":
                later = {"resume": trial.resume, "saving": trial.predict, "teaching": trial.teach}
                findings += [Finding(label, check, _fault_of(f)) for check, f in later.items()]
    return findings


def _fault_of(check: Callable[[], None]) -> str | None:
    try:
        check()
    except PresetError:
        raise
    except (_CheckFailedError, InputError) as error:
        return str(error)
    return None


class _Trial:
    def __init__(self, run: Run, lesson: str) -> None:
        self.run, self._lesson, self._counter = run, lesson, _StopAfter(None)

    def train(self) -> None:
        _finish(self.run, self._counter)
        if idle := _idle_weights(self.run):
            raise _CheckFailedError(
                f"Training never changed {', '.join(idle)}. Use each in the loss, or freeze it. "
                "The last block never calls its qkv, so change that with parametrize, not a hook."
            )

    def resume(self) -> None:
        again = Run.create(self.run.preset)
        for _ in range(_STOPS):
            control = _StopAfter(self._counter.chances // (_STOPS + 1))
            resume(again, on_event=control.watch, control=control)
        _finish(again, _StopAfter(None))
        if _outcome(again) != _outcome(self.run):
            raise _CheckFailedError(
                f"After {_STOPS} stops the run ended otherwise. Keep all state in a module's "
                "parameters or registered buffers, the memory, self.copies or self.kept, and draw "
                "only from the method's generators."
            )

    def predict(self) -> None:
        scored = self.run.evaluation()
        assert scored
        answers = Predictor(self.run).predict(str(verdict.file) for verdict in scored.verdicts)
        for verdict, answer in zip(scored.verdicts, answers, strict=True):
            if abs(answer.probabilities[verdict.predicted] - verdict.confidence) > _TOLERANCE:
                raise _CheckFailedError(
                    "The saved model answers image files otherwise than the run did. Its modules "
                    "may depend on nothing but their weights, their buffers and one image."
                )

    def teach(self) -> None:
        if fixed := _class_tensors_that_cannot_grow(self.run):
            raise _CheckFailedError(
                f"A lesson would add no rows for its classes to the head's {', '.join(fixed)}. "
                "Name each in the head's per_class."
            )
        _finish(lesson := plan_teaching(self.run, [self._lesson]).make_run(), _StopAfter(None))
        cost = lesson.summary().lesson
        if not cost or cost.old_before != self.run.summary().last_accuracy:
            raise _CheckFailedError(
                "The lesson began from another model than its parent's. Make `models` depend "
                "only on the backbone, the memory, self.copies and self.kept."
            )


class _StopAfter(Control):
    """Counts a run's chances to stop once it has loaded, and takes the one after `allowed`."""

    def __init__(self, allowed: int | None) -> None:
        super().__init__()
        self.chances, self._allowed, self._has_started = 0, allowed, False

    def watch(self, event: ev.Event) -> None:
        self._has_started |= isinstance(event, ev.Started)

    @property
    def stop_cause(self) -> str | None:
        self.chances += self._has_started
        is_due = self._allowed is not None and self.chances > self._allowed
        return "Stopped by the check." if is_due else None


def _finish(run: Run, control: _StopAfter) -> None:
    if (summary := resume(run, on_event=control.watch, control=control)).status != "finished":
        notes = [e.text for e in run.history().milestones if isinstance(e, ev.Noted)]
        tracebacks = [text for text in notes if text.startswith("Traceback")]
        raise _CheckFailedError("\n".join([str(summary.cause), *tracebacks[-1:]]))


def _outcome(run: Run) -> tuple[object, ...]:
    saved = run.finished().saved
    return saved.sha256, saved.learner_sha256, saved.row_files, run.history().curves


def _idle_weights(run: Run) -> list[str]:
    """Those that the method added and left trainable, and that are still as it made them."""
    (prepared, saved), preset = run.finished(), run.preset
    classes = len(prepared.class_names)
    backbone = build_backbone(preset, prepared.channels, classes, prepared.pretrained)
    plain = set(backbone.parameters())
    add_method_modules(backbone, preset)
    trained = under("learner.backbone", read_tensors(run.learner_path, str(saved.learner_sha256)))
    learnt = backbone.classifier if prepared.pretrained else backbone
    return [
        name
        for name, weight in learnt.named_parameters()
        if weight.requires_grad and weight not in plain and torch.equal(weight, trained[name])
    ]


def _class_tensors_that_cannot_grow(run: Run) -> list[str]:
    """Those in which a head that grew differs in size from one that was built as large."""
    prepared, heads = run.finished().prepared, []
    for classes in (len(prepared.class_names), len(prepared.class_names) + 1):
        backbone = build_backbone(run.preset, prepared.channels, classes, prepared.pretrained)
        add_method_modules(backbone, run.preset)
        heads.append(backbone.classifier.head)
    heads[0].grow(classes)
    grown, built = (head.state_dict() for head in heads)
    return [name for name in built if grown.get(name, built[name]).shape != built[name].shape]
