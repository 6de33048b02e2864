"""Gathering steps into events, so that losses leave the device only a few times a second."""

import math
import time

import torch

from birt_engine.runs.events import Stepped
from birt_engine.runs.recorder import EventSink
from birt_engine.training.hardware import Hardware
from birt_engine.training.loop.fit import Fit, StepOutcome

FLUSH_SECONDS = 0.5


class DivergedError(Exception):
    """The loss or the weights are no longer finite."""


class StepLog:
    def __init__(self, fit: Fit, hardware: Hardware, emit: EventSink) -> None:
        self._fit, self._hardware, self._emit = fit, hardware, emit
        self._outcomes: list[StepOutcome] = []
        self._began = 0.0

    def take_step(self) -> None:
        if not self._outcomes:
            self._began = time.monotonic()
        self._outcomes.append(self._fit.step())
        if time.monotonic() - self._began >= FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Emit the steps taken since the last time, up to the first whose loss is not finite."""
        outcomes, self._outcomes = self._outcomes, []
        if not outcomes:
            return
        fit, first_step = self._fit, self._fit.steps_done - len(outcomes)
        values = iter(torch.cat([outcome.losses for outcome in outcomes]).tolist())
        steps = [{term: next(values) for term in outcome.terms} for outcome in outcomes]
        losses = [{"total": sum(step.values())} | step for step in steps]
        finite = next(
            (n for n, step in enumerate(losses) if not math.isfinite(step["total"])), len(losses)
        )
        if finite:
            self._emit(self._event(first_step, outcomes[:finite], losses[:finite]))
        if finite < len(losses):
            raise DivergedError(
                f"The loss became {losses[finite]['total']} in task {fit.task + 1}, at step "
                f"{first_step + finite + 1} of {fit.phase}. Try a lower learning rate."
            )

    def _event(
        self, first_step: int, outcomes: list[StepOutcome], losses: list[dict[str, float]]
    ) -> Stepped:
        """A term is 0 in the steps that lack it."""
        terms = dict.fromkeys(term for step in losses for term in step)
        return Stepped(
            task=self._fit.task,
            phase=self._fit.phase,
            first_step=first_step,
            steps_per_epoch=self._fit.steps_per_epoch,
            # float32 holds about 7 digits; more would only lengthen the log.
            losses={term: [float(f"{step.get(term, 0):.7g}") for step in losses] for term in terms},
            fired={
                gate: [n for n, outcome in enumerate(outcomes, first_step) if outcome.gates[gate]]
                for gate in outcomes[0].gates
            },
            images=sum(outcome.images for outcome in outcomes),
            seconds=time.monotonic() - self._began,
            device_bytes=self._hardware.used_bytes,
        )
