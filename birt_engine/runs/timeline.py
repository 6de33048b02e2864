"""A run's steps and evaluations along one axis, which counts steps over all tasks and phases."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from birt_engine.runs import events as ev
from birt_engine.runs.event_log import LogReader
from birt_engine.runs.folder import Run
from birt_engine.runs.history import Variant
from birt_engine.runs.metrics import measure


@dataclass
class Stretch:
    """The steps of one task's training or fine-tuning, as columns: there may be very many."""

    task: int
    phase: ev.FitPhase
    first_number: int
    times: list[float] = field(default_factory=list)
    epochs: list[int] = field(default_factory=list)
    losses: dict[str, list[float]] = field(default_factory=dict)
    fired: dict[str, list[int]] = field(default_factory=dict)  # 0 or 1, if the gate had a chance

    @property
    def numbers(self) -> range:
        return range(self.first_number, self.first_number + len(self.times))

    def extend(self, event: ev.Stepped) -> None:
        steps = range(event.first_step, event.first_step + len(event.losses["total"]))
        pace = event.seconds / len(steps)
        self.times += [event.time - pace * (steps[-1] - step) for step in steps]
        self.epochs += [step // event.steps_per_epoch + 1 for step in steps]
        for term, losses in event.losses.items():
            self.losses.setdefault(term.replace(" ", "_"), []).extend(losses)
        for gate, fired in event.fired.items():
            flags = [0] * len(steps)
            for step in fired:
                flags[step - event.first_step] = 1
            self.fired.setdefault(gate, []).extend(flags)


class Evaluation(NamedTuple):
    step: int
    time: float
    variant: Variant
    figures: dict[str, float | None]
    by_task: list[float]

    @property
    def place(self) -> dict[str, object]:
        return {"after_task": len(self.by_task), "step": self.step, **self.variant._asdict()}


class Reading(NamedTuple):
    step: int
    time: float
    task: int
    group: Literal["anytime", "metrics"]  # accuracy between steps, or a method's own metrics
    values: Mapping[str, float | None]


class Timeline:
    def __init__(self) -> None:
        self.stretches: list[Stretch] = []
        self.figures: list[Evaluation | Reading] = []  # in the log's order
        self._steps = 0
        self._shape: tuple[object, ...] = ()  # what the steps of the last stretch have in common
        self._so_far: dict[Variant, list[ev.Evaluated]] = defaultdict(list)

    @property
    def evaluations(self) -> list[Evaluation]:
        return [each for each in self.figures if isinstance(each, Evaluation)]

    @property
    def readings(self) -> list[Reading]:
        return [each for each in self.figures if isinstance(each, Reading)]

    def extend(self, events: Iterable[ev.Event]) -> None:
        for event in events:
            match event:
                case ev.Stepped():
                    self._add_steps(event)
                case ev.Evaluated():
                    self._add_evaluation(event)
                case ev.Measured():
                    self.figures.append(Reading(*self._place(event), "metrics", event.values))
                case ev.Scored():
                    values = {"accuracy": event.accuracy}
                    self.figures.append(Reading(*self._place(event), "anytime", values))

    def clear(self) -> None:
        """Forget what it holds, and go on counting."""
        self.stretches, self.figures, self._shape = [], [], ()

    def _place(self, event: ev.Measured | ev.Scored) -> tuple[int, float, int]:
        return self._steps, event.time, event.task + 1

    def _add_steps(self, event: ev.Stepped) -> None:
        if self._shape != (shape := (event.task, event.phase, *event.losses, *event.fired)):
            self.stretches.append(Stretch(event.task + 1, event.phase, self._steps + 1))
            self._shape = shape
        self.stretches[-1].extend(event)
        self._steps += len(event.losses["total"])

    def _add_evaluation(self, event: ev.Evaluated) -> None:
        variant = Variant(event.model, event.finetuned)
        self._so_far[variant].append(event)
        metrics = measure(self._so_far[variant])
        figures = metrics.model_dump(exclude={"accuracy_matrix", "accuracy_after_task"})
        self.figures.append(
            Evaluation(self._steps, event.time, variant, figures, metrics.accuracy_matrix[-1])
        )


def read_timeline(run: Run) -> Timeline:
    timeline = Timeline()
    timeline.extend(LogReader(run.events_path).read().events)
    return timeline
