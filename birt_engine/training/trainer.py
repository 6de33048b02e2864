"""The course of a run: for each task, train, herd, evaluate, fine-tune and evaluate again.

The run is a list of stages and a position in it. Training and fine-tuning can be saved between any
two steps. The other stages change nothing until their last line, so after a stop they run again.
"""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from birt_engine.data.stream import TaskStream
from birt_engine.methods import METHODS
from birt_engine.models.vit import Classifier, Network, build_network
from birt_engine.preset.schema import Preset
from birt_engine.preset.tasks import equal_shares
from birt_engine.randomness import generator_for
from birt_engine.runs.events import Event, FitPhase, MemoryUpdated, Phase, PhaseBegan
from birt_engine.training.fit import Fit
from birt_engine.training.hardware import Hardware
from birt_engine.training.inference import evaluate, select_exemplars
from birt_engine.training.objectives import LearnTask, Objective, TuneOnImages, TuneOnMemory
from birt_engine.training.step_log import DivergedError, StepLog


class Supervisor(Protocol):
    """Whoever records a run, and decides when it saves, pauses and stops."""

    def emit(self, event: Event) -> None: ...

    def poll(self) -> None:
        """Called wherever the trainer's state can be saved."""

    def task_ended(self) -> None: ...

    def show_exemplars(self, label: int, pixels: Tensor) -> None: ...


class Stage(NamedTuple):
    task: int
    phase: Phase
    work: Callable[["Trainer", int], None]


class Trainer:
    def __init__(
        self, preset: Preset, stream: TaskStream, hardware: Hardware, supervisor: Supervisor
    ) -> None:
        self.preset, self.tasks = preset, stream.tasks
        self.hardware, self.supervisor = hardware, supervisor
        self.train_images = stream.train.to(hardware.device)
        self.evaluation_images = stream.evaluation.to(hardware.device)
        self.network = build_network(preset, stream.channels, len(stream.class_names))
        self.method = METHODS[preset.method](preset, self.network.to(hardware.device))
        self.tuned: Classifier | None = None  # this task's fine-tuned copy of f_w
        self.stages = [stage for task in range(len(self.tasks)) for stage in self._stages(task)]
        self.position = 0
        self._announced = -1
        self._fit: Fit | None = None
        self._saved_fit: Mapping[str, Any] | None = None
        self._step_log: StepLog | None = None

    def _stages(self, task: int) -> list[Stage]:
        stages = [Stage(task, "training", Trainer._train)]
        if self.preset.has_memory:
            stages.append(Stage(task, "herding", Trainer._herd))
        stages.append(Stage(task, "evaluating", Trainer._evaluate))
        if self.preset.finetunes:
            stages.append(Stage(task, "fine-tuning", Trainer._finetune))
            stages.append(Stage(task, "evaluating", Trainer._evaluate_tuned))
        return stages

    def run(self) -> None:
        while self.position < len(self.stages):
            task, phase, work = self.stages[self.position]
            if self._announced < self.position:
                self._announced = self.position
                self.supervisor.emit(PhaseBegan(phase=phase, task=task))
            self.method.classes = self.tasks[task]
            work(self, task)
            self.position += 1
            if self.position < len(self.stages) and self.stages[self.position].task > task:
                self.method.end_task()
                self.tuned = None
                self.supervisor.task_ended()

    def headline_network(self) -> Network:
        models = self.method.models(self.tuned or self.network.classifier)
        return Network(self.network.encoder, models[self.preset.headline_model])

    def _train(self, task: int) -> None:
        self.method.begin_task(self.tasks[task])
        span = self.train_images.rows(self.tasks[task])
        rows = torch.arange(span.start, span.stop)
        objective = LearnTask(self.method, self.method.learner(), rows, self.train_images)
        self._minimise(objective, task, "training")

    def _finetune(self, task: int) -> None:
        if self.tuned is None and not self.preset.finetune.carry_forward:
            self.tuned = copy.deepcopy(self.network.classifier)
        learner = self.tuned or self.network.classifier
        objective: Objective
        if self.preset.finetune.source == "memory":
            objective = TuneOnMemory(self.method, learner, torch.arange(len(self.method.memory)))
        else:
            objective = TuneOnImages(self.method, learner, self._balanced(task), self.train_images)
        self._minimise(objective, task, "fine-tuning")

    def _balanced(self, task: int) -> Tensor:
        """Rows of the training images, equally many of each class seen."""
        rng = generator_for(self.preset.seed, "balanced set", task)
        counts = self.train_images.counts[: self.tasks[task].stop]
        rows = torch.arange(sum(counts)).split(counts)
        shares = equal_shares(self.preset.finetune.images, counts)
        return torch.cat(
            [r[rng.permutation(len(r))[:share]] for r, share in zip(rows, shares, strict=True)]
        )

    def _minimise(self, objective: Objective, task: int, phase: FitPhase) -> None:
        self._fit = fit = Fit(self.preset, self.hardware, objective, task, phase)
        self._step_log = log = StepLog(fit, self.hardware, self.supervisor.emit)
        if self._saved_fit:
            fit.load_state_dict(self._saved_fit)
            self._saved_fit = None
        with fit.running():
            while fit.steps_done < fit.steps:
                self.supervisor.poll()
                log.take_step()
        self.settle()
        self._fit = self._step_log = None

    def _herd(self, task: int) -> None:
        memory, ranked = self.method.memory, []
        share = memory.share_after(self.tasks[task].stop)
        for label in self.tasks[task]:
            pixels = self.train_images.of_class(label)
            with torch.no_grad(), self.hardware.autocast():
                exemplars = select_exemplars(self.method, pixels, share, self.supervisor.poll)
                ranked.append(self.method.to_store(exemplars))
            self.supervisor.show_exemplars(label, exemplars)
        memory.add_classes(ranked)
        self.supervisor.emit(
            MemoryUpdated(
                task=task,
                counts=memory.counts,
                stored_bytes=memory.stored_bytes,
                image_bytes=len(memory) * self.train_images.pixels[0].nbytes,
            )
        )

    def _evaluate(self, task: int, finetuned: bool = False) -> None:
        models = self.method.models(self.tuned or self.network.classifier)
        images, seen = self.evaluation_images, self.tasks[: task + 1]
        with self.hardware.autocast():
            evaluations = evaluate(
                self.network.encoder, models, images, seen, finetuned, self.supervisor.poll
            )
        for evaluation in evaluations:
            self.supervisor.emit(evaluation)

    def _evaluate_tuned(self, task: int) -> None:
        self._evaluate(task, finetuned=True)

    def settle(self) -> None:
        """Emit the steps not yet logged, and make sure that the state is worth saving."""
        if not (self._fit and self._step_log):
            return
        self._step_log.flush()
        weights = (self.tuned or self.network).parameters()
        if not torch.stack([weight.isfinite().all() for weight in weights]).all():
            raise DivergedError(
                f"The weights are not finite in task {self._fit.task + 1}, after step "
                f"{self._fit.steps_done} of {self._fit.phase}. Try a lower learning rate."
            )

    def state_dict(self) -> dict[str, Any]:
        return {
            "position": self.position,
            "announced": self._announced,
            "method": self.method.state_dict(),
            "tuned": self.tuned.state_dict() if self.tuned else None,
            "fit": self._fit.state_dict() if self._fit else None,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.position, self._announced = state["position"], state["announced"]
        self.method.load_state_dict(state["method"])
        if state["tuned"] is not None:
            self.tuned = copy.deepcopy(self.network.classifier)
            self.tuned.load_state_dict(state["tuned"])
        self._saved_fit = state["fit"]
