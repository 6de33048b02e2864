"""The course of a run: for each task, train, herd, evaluate, fine-tune and evaluate again.

The run is a list of stages and a position in it. Training and fine-tuning can be saved between any
two steps. The other stages change nothing until their last lines, so after a stop they run again.
"""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import torch

from birt_engine.backbones.classifier import Classifier
from birt_engine.common.randomness import Generators
from birt_engine.config.presets.preset import Preset
from birt_engine.data.tasks.stream import TaskStream
from birt_engine.runs.events import (
    Event,
    FitPhase,
    Measured,
    MemoryUpdated,
    Phase,
    PhaseBegan,
    TaskEnded,
)
from birt_engine.training.hardware import Hardware
from birt_engine.training.learner.learner import Learner
from birt_engine.training.loop.exemplars import MemoryWriter, balanced_rows, fill_memory
from birt_engine.training.loop.fit import Fit
from birt_engine.training.loop.objectives import LearnTask, Objective, TuneOnImages, TuneOnMemory
from birt_engine.training.loop.passes import (
    AnytimeScorer,
    evaluate,
    point_at_new_classes,
    second_encoder_apart,
)
from birt_engine.training.loop.step_log import DivergedError, StepLog


class Host(Protocol):
    """Whoever records a run, and decides when it saves, pauses and stops."""

    @property
    def image_bytes(self) -> int:
        """Of one image as it was read."""

    def emit(self, event: Event) -> None: ...

    def poll(self) -> None:
        """Called wherever the trainer's state can be saved."""

    def task_ended(self) -> None: ...

    def memory_changed(self, classes: list[int]) -> None:
        """These classes may have new rows."""


class Stage(NamedTuple):
    task: int
    phase: Phase
    work: Callable[["Trainer", int], None]


class Trainer:
    def __init__(
        self, preset: Preset, learner: Learner, stream: TaskStream, hardware: Hardware, host: Host
    ) -> None:
        self.preset, self.tasks, self.hardware, self.host = preset, stream.tasks, hardware, host
        self.learner, self.backbone, self.method = learner, learner.backbone, learner.method
        self.train_images = stream.train.to(hardware.device)
        self.evaluation_images = stream.evaluation.to(hardware.device)
        self.tuned: Classifier | None = None  # this task's fine-tuned copy of f_w
        self.stages = self._all_stages()
        self.position = 0
        self._announced = -1
        self._anytime = AnytimeScorer(
            preset.evaluation.every_steps, self.tasks, self.evaluation_images
        )
        self._fit: Fit | None = None
        self._saved_fit: Mapping[str, Any] | None = None
        self._step_log: StepLog | None = None

    def _all_stages(self) -> list[Stage]:
        return [stage for task in range(len(self.tasks)) for stage in self._stages(task)]

    def _stages(self, task: int) -> list[Stage]:
        """A task with no rows to train on stands for all that a lesson's parent learnt."""
        is_learnt_here = len(self.tasks[task].train) > 0
        stages = [Stage(task, "training", Trainer._train)] if is_learnt_here else []
        if self.preset.has_memory and is_learnt_here:
            stages.append(Stage(task, "herding", type(self)._herd))
        stages.append(Stage(task, "evaluating", type(self)._evaluate))
        if self.preset.finetunes:
            if is_learnt_here:
                stages.append(Stage(task, "fine-tuning", Trainer._finetune))
            stages.append(Stage(task, "evaluating", Trainer._evaluate_tuned))
        return stages

    def run(self) -> None:
        while self.position < len(self.stages):
            task, phase, work = self.stages[self.position]
            if self._announced < self.position:
                self._announced = self.position
                self.host.emit(PhaseBegan(phase=phase, task=task))
            self.learner.enter(self.tasks[task])
            generators = Generators(self.preset.seed, "method", task, self.tasks[task].known)
            self.learner.give_data(self.train_images, generators)
            work(self, task)
            self._emit_logged_values(task)
            self.position += 1
            is_last = self.position == len(self.stages)
            if is_last or self.stages[self.position].task > task:
                self._end(task)
                if not is_last:
                    self.host.task_ended()
        self.learner.enter(self.tasks[-1])  # it may have been resumed at its very end

    def _end(self, task: int) -> None:
        if len(self.tasks[task].train):
            with torch.no_grad():
                self.method.end_task()
            self._emit_logged_values(task)
        self.host.emit(TaskEnded(task=task, state_bytes=self.learner.state_bytes))

    def models(self, finetuned: bool = True) -> dict[str, Classifier]:
        with torch.no_grad(), self.hardware.autocast():
            return self.method.models((finetuned and self.tuned) or self.backbone.classifier)

    def _train(self, task: int) -> None:
        """A run never saves within the method's calls, so they may pass over the images."""
        method, images, is_resumed = self.method, self.train_images, bool(self._saved_fit)
        has_policy = self.preset.has_memory and not self.preset.traits.herds
        self.tuned, writer = None, MemoryWriter(method, images) if has_policy else None
        with torch.no_grad():
            if self.backbone.classifier.head.starts_at_means and not is_resumed:
                point_at_new_classes(self.learner, images, self.host.poll)
            if writer:
                writer.begin(is_resumed)
            if not is_resumed:
                method.before_training()
            method.begin_task()
        trained, rows = self.learner.trained_part, self.tasks[task].train
        self._minimise(LearnTask(method, trained, rows, images, writer), task, "training")
        with torch.no_grad():
            if writer:
                writer.end()
            method.after_training()

    def _finetune(self, task: int) -> None:
        if self.tuned is None and not self.preset.finetune.carry_forward:
            self.tuned = copy.deepcopy(self.backbone.classifier)
        trained = self.tuned or self.backbone.classifier
        objective: Objective
        if self.preset.finetune.source == "memory":
            objective = TuneOnMemory(self.method, trained, torch.arange(len(self.learner.memory)))
        else:
            rows = balanced_rows(self.preset, self.train_images, self.tasks[: task + 1])
            objective = TuneOnImages(self.method, trained, rows, self.train_images)
        self._minimise(objective, task, "fine-tuning")

    def _minimise(self, objective: Objective, task: int, phase: FitPhase) -> None:
        self._fit = fit = Fit(self.preset, self.hardware, objective, task, phase)
        self._step_log = log = StepLog(fit, self.hardware, self.host.emit)
        if self._saved_fit:
            fit.load_state_dict(self._saved_fit)
            self._saved_fit = None
        tuned = [self.tuned] if self.tuned else []
        apart = second_encoder_apart(self.learner, tuned, self.train_images, self.host.poll)
        with apart, fit.running():
            self._score_if_due(fit)  # the run may have stopped while it scored
            while fit.steps_done < fit.steps:
                self.host.poll()
                log.take_step()
                if self.method.logged_sums and fit.steps_done % fit.steps_per_epoch == 0:
                    self.settle()
                    self._emit_logged_values(task)
                self._score_if_due(fit)
        self.settle()
        self._fit = self._step_log = None

    def _score_if_due(self, fit: Fit) -> None:
        if self._anytime.is_due(fit):
            self.settle()
            with self.hardware.autocast():
                scored = self._anytime.score(self.learner, fit.task, self.host.poll)
            self.host.emit(scored)

    def _emit_logged_values(self, task: int) -> None:
        sums = {name: pair.tolist() for name, pair in self.method.logged_sums.items()}
        if means := {name: total / count for name, (total, count) in sums.items() if count}:
            self.host.emit(Measured(task=task, values=means))
        for pair in self.method.logged_sums.values():
            pair.zero_()

    def _herd(self, task: int) -> None:
        if self.preset.traits.herds:  # or the method's policy has filled it already
            fill_memory(self.learner, self.train_images, self.hardware, self.host.poll)
        self._announce_memory(task)

    def _announce_memory(self, task: int) -> None:
        memory, classes = self.learner.memory, self.tasks[task].classes
        # Herding only shortens an old class's rows, and a policy may take any of them.
        changed = classes if self.preset.traits.herds else list(range(len(memory.counts)))
        self.host.memory_changed(changed)
        self.host.emit(
            MemoryUpdated(
                task=task,
                counts=memory.counts,
                stored_bytes=memory.stored_bytes,
                image_bytes=len(memory) * self.host.image_bytes,
            )
        )

    def _evaluate(self, task: int, finetuned: bool = False) -> None:
        models, seen = self.models(finetuned), self.tasks[: task + 1]
        images = self.evaluation_images
        with self.hardware.autocast():
            evaluations = evaluate(self.backbone, models, images, seen, finetuned, self.host.poll)
        for evaluation in evaluations:
            self.host.emit(evaluation)

    def _evaluate_tuned(self, task: int) -> None:
        self._evaluate(task, finetuned=True)

    def settle(self) -> None:
        """Emit the steps not yet logged, and make sure that the state is worth saving."""
        if not (self._fit and self._step_log):
            return
        self._step_log.flush()
        weights = (self.tuned or self.learner.trained_part).parameters()
        if not torch.stack([weight.isfinite().all() for weight in weights]).all():
            raise DivergedError(
                f"The weights are not finite in task {self._fit.task + 1}, after step "
                f"{self._fit.steps_done} of {self._fit.phase}. Try a lower learning rate."
            )

    def state_dict(self) -> dict[str, Any]:
        return {
            "position": self.position,
            "announced": self._announced,
            "anytime": self._anytime.state_dict(),
            "logged": self.method.logged_sums,
            "frozen": [n for n, w in self.backbone.named_parameters() if not w.requires_grad],
            "learner": self.learner.state_dict(),
            "tuned": self.tuned.state_dict() if self.tuned else None,
            "fit": self._fit.state_dict() if self._fit else None,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.position, self._announced = state["position"], state["announced"]
        self.learner.load_state_dict(state["learner"])
        for name, weight in self.backbone.named_parameters():
            weight.requires_grad_(name not in state["frozen"])
        if self.backbone.is_frozen:
            self.backbone.freeze_encoder()
        device = self.hardware.device
        self.method.logged_sums = {name: pair.to(device) for name, pair in state["logged"].items()}
        self.tuned = None
        if state["tuned"] is not None:
            self.tuned = copy.deepcopy(self.backbone.classifier)
            self.tuned.load_state_dict(state["tuned"])
        self._saved_fit = state["fit"]
        self._anytime.load_state_dict(state["anytime"])
