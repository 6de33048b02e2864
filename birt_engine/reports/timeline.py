"""A run's steps and evaluations along one axis, which counts steps over all tasks and phases."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from birt_engine.runs import events as ev
from birt_engine.runs.folder import Run
from birt_engine.runs.history import Variant
from birt_engine.runs.log import LogReader
from birt_engine.runs.metrics import measure


class Step(NamedTuple):
    number: int
    time: float
    task: int
    phase: ev.FitPhase
    epoch: int
    losses: dict[str, float]
    fired: dict[str, bool]  # for each gate that had a chance


class Evaluation(NamedTuple):
    step: int
    time: float
    variant: Variant
    figures: dict[str, float | None]
    by_task: list[float]

    @property
    def place(self) -> dict[str, object]:
        return {"after_task": len(self.by_task), "step": self.step, **self.variant._asdict()}


class Timeline(NamedTuple):
    steps: list[Step]
    evaluations: list[Evaluation]


def read_timeline(run: Run) -> Timeline:
    timeline = Timeline([], [])
    so_far: dict[Variant, list[ev.Evaluated]] = defaultdict(list)
    for event in LogReader(run.events_path).read().events:
        if isinstance(event, ev.Stepped):
            timeline.steps.extend(_steps(event, len(timeline.steps)))
        elif isinstance(event, ev.Evaluated):
            variant = Variant(event.model, event.finetuned)
            so_far[variant].append(event)
            metrics = measure(so_far[variant])
            figures = metrics.model_dump(exclude={"accuracy_matrix", "accuracy_after_task"})
            timeline.evaluations.append(
                Evaluation(
                    len(timeline.steps), event.time, variant, figures, metrics.accuracy_matrix[-1]
                )
            )
    return timeline


def _steps(event: ev.Stepped, steps_before: int) -> Iterator[Step]:
    count = len(event.losses["total"])
    fired = {gate: set(steps) for gate, steps in event.fired.items()}
    for offset in range(count):
        within_phase = event.first_step + offset
        yield Step(
            number=steps_before + offset + 1,
            time=event.time - event.seconds * (count - 1 - offset) / count,
            task=event.task + 1,
            phase=event.phase,
            epoch=within_phase // event.steps_per_epoch + 1,
            losses={term.replace(" ", "_"): each[offset] for term, each in event.losses.items()},
            fired={gate: within_phase in steps for gate, steps in fired.items()},
        )
