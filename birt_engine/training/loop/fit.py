"""The one training loop: a fresh optimiser, and some epochs over an objective's rows."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from birt_engine.backbones.blocks import training_mode
from birt_engine.common.randomness import Generators, reseed
from birt_engine.config.presets.preset import Preset
from birt_engine.config.schema.training import FEW_SHOTS, Training
from birt_engine.methods.base import Inputs
from birt_engine.runs.events import FitPhase
from birt_engine.training.hardware import Hardware
from birt_engine.training.loop.graphs import StepRunner
from birt_engine.training.loop.objectives import Objective
from birt_engine.training.loop.optimizers import Optimizers


class StepOutcome(NamedTuple):
    terms: list[str]
    losses: Tensor  # one for each term, still on the device
    gates: dict[str, bool]
    images: int


def rate_factor(settings: Training, step: int, steps: int) -> float:
    """The share of the peak learning rate at a step, counted from 0."""
    warmup = int(settings.warmup * steps)
    if step < warmup:
        return (step + 1) / warmup
    if settings.schedule == "cosine":
        return (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
    return 1.0


class Fit:
    """One task's training or fine-tuning. It can be saved and restored between any two steps."""

    def __init__(
        self, preset: Preset, hardware: Hardware, objective: Objective, task: int, phase: FitPhase
    ) -> None:
        self.task, self.phase = task, phase
        self.settings = settings = preset.training
        self.steps_per_epoch = settings.steps_per_epoch(len(objective.rows))
        self.steps_done = 0
        # By the names of a step's inputs, since a replayed CUDA graph runs no Python to name them.
        self._terms: dict[frozenset[str], list[str]] = {}
        tuning = phase == "fine-tuning"
        epochs = preset.traits.epochs(settings, self.steps_per_epoch)
        self.steps = self.steps_per_epoch * (preset.finetune.epochs if tuning else epochs)
        self._descends = tuning or objective.method.takes_gradients
        self._head_multiple = 1.0
        if tuning:
            self._peak_rate = preset.finetune.learning_rate or settings.learning_rate
        elif objective.method.task.known:
            self._peak_rate = settings.learning_rate
        else:
            self._peak_rate = settings.first_task_rate(len(objective.rows))
            is_few_shot = len(objective.rows) < FEW_SHOTS * objective.method.task.seen
            if is_few_shot and settings.few_shot_head_rate:
                self._head_multiple = settings.few_shot_head_rate / self._peak_rate
        self._objective, self._hardware = objective, hardware
        self._generators = Generators(preset.seed, phase, task)
        self._has_dropout = preset.model.dropout + preset.model.attention_dropout > 0
        self._dropout_generator = torch.Generator(hardware.device)
        self._run = StepRunner(hardware, self._dropout_generator)
        self._order: tuple[int, Tensor] | None = None  # an epoch, and its shuffled rows
        self._optimizers = Optimizers(objective.trained, settings, hardware, self._rate_multiple)

    def _rate_multiple(self, weight: str) -> float:
        if self.phase == "fine-tuning":
            return 1
        multiple = self._objective.method.rate_multiple(weight)
        return multiple * self._head_multiple if "head" in weight.split(".") else multiple

    @contextmanager
    def running(self) -> Iterator[None]:
        """Steps are taken inside this."""
        trained = self._objective.trained
        mode = (
            training_mode(trained, self._dropout_generator) if self._descends else torch.no_grad()
        )
        with self._optimizers.attached(), mode:
            try:
                yield
            finally:
                self._run.release()

    def step(self) -> StepOutcome:
        """Nothing in here waits for the device."""
        rows, share, completes_update = self._next_batch()
        draw = self._objective.draw(rows, self._generators)
        if self._has_dropout:
            reseed(self._dropout_generator, self._generators["dropout"])
        if self._descends:
            losses = self._run(self._accumulate, draw.inputs | {"share": torch.tensor(share)})
        else:
            losses = self._losses({k: v.to(self._hardware.device) for k, v in draw.inputs.items()})
        if completes_update and self._descends:
            factor = rate_factor(self.settings, self.steps_done, self.steps)
            self._optimizers.rate.fill_(self._peak_rate * factor)
            self._run(self._update, {})
        self._objective.after_step(draw, self.steps_done // self.steps_per_epoch)
        self.steps_done += 1
        return StepOutcome(self._terms[frozenset(draw.inputs)], losses, draw.gates, len(rows))

    def _next_batch(self) -> tuple[Tensor, float, bool]:
        """The rows, their share of all the rows in their update, and whether they are its last."""
        epoch, batch = divmod(self.steps_done, self.steps_per_epoch)
        if self._order is None or self._order[0] != epoch:
            rows = self._objective.rows
            shuffled = self._generators.fresh("order", epoch).permutation(len(rows))
            self._order = epoch, rows[torch.from_numpy(shuffled)]
        order, size = self._order[1], self.settings.batch_size
        rows = order[batch * size : (batch + 1) * size]
        update_start = (batch - batch % self.settings.accumulation) * size
        update_end = min(update_start + self.settings.accumulation * size, len(order))
        return rows, len(rows) / (update_end - update_start), (batch + 1) * size >= update_end

    def _losses(self, inputs: Inputs) -> Tensor:
        with self._hardware.autocast():
            terms = self._objective.losses(inputs)
        self._terms[frozenset(inputs) - {"share"}] = list(terms)
        return torch.stack(list(terms.values()))

    def _accumulate(self, inputs: Inputs) -> Tensor:
        losses = self._losses(inputs)
        self._optimizers.accumulate(losses.sum() * inputs["share"])
        return losses.detach()

    def _update(self, _: Inputs) -> Tensor:
        self._optimizers.update()
        return self._optimizers.rate

    def state_dict(self) -> dict[str, Any]:
        return {
            "steps_done": self.steps_done,
            "optimizers": self._optimizers.state_dict(),
            "generators": self._generators.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.steps_done = state["steps_done"]
        self._optimizers.load_state_dict(state["optimizers"])
        self._generators.load_state_dict(state["generators"])
