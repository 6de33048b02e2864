"""A run's state, computed from its events: the same for a live run and for a saved one."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from birt_engine.methods.source import MethodSource
from birt_engine.runs import events as ev
from birt_engine.runs.metrics import Metrics, measure

RECENT_STRETCHES = 10


class Variant(NamedTuple):
    """One of the models that a run evaluates, before or after fine-tuning."""

    model: str
    finetuned: bool

    @property
    def key(self) -> str:
        return f"{self.model}_finetuned" if self.finetuned else self.model

    @classmethod
    def of_key(cls, key: str) -> "Variant":
        return cls(key.removesuffix("_finetuned"), key.endswith("_finetuned"))


@dataclass
class Curve:
    """Every step's losses in one task's training or fine-tuning."""

    steps_per_epoch: int
    losses: dict[str, list[float]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.losses["total"])


@dataclass
class Firings:
    """One gate in one task."""

    chances: int = 0
    steps: list[int] = field(default_factory=list)


class Moment(NamedTuple):
    """An event on the axis that counts steps over all tasks and phases."""

    steps_before: int
    event: ev.Event


def step_times(event: ev.Stepped) -> list[float]:
    """The event is timed at its last step, and the others are spread evenly before it."""
    count = len(event.losses["total"])
    return [event.time - event.seconds / count * later for later in reversed(range(count))]


class RunHistory:
    def __init__(self, events: Iterable[ev.Event] = ()) -> None:
        self.status: ev.Status = "queued"
        self.cause: str | None = None
        self.loading: ev.Loading | None = None
        self.starts: list[ev.Started] = []
        self.prepared: ev.Prepared | None = None
        self.task = 0
        self.epoch = 0
        self.curves: dict[tuple[int, ev.FitPhase], Curve] = {}
        self.firings: dict[str, dict[int, Firings]] = defaultdict(dict)
        self.memory: ev.MemoryUpdated | None = None
        self.evaluations: dict[Variant, list[ev.Evaluated]] = {}
        self.scores: list[ev.Scored] = []
        self.measured: dict[str, float | None] = {}  # the last value of each of the method's own
        self.weights_sha256: str | None = None
        self.saved: ev.WeightsSaved | None = None
        self.comparison: ev.Compared | None = None
        self.state_bytes = 0
        self.warnings: list[str] = []  # about the results
        self.milestones: list[ev.Event] = []  # every event but steps and loading progress
        self.timeline: list[Moment] = []  # every event but loading progress
        self.steps_done = 0
        self.images_done = 0
        self.step_seconds = 0.0  # in training and fine-tuning steps
        self.seconds = 0.0  # in all phases but loading, and not while paused or stopped
        self.device_bytes = 0
        self._phase: ev.Phase = "loading"
        self._recent: deque[ev.Stepped] = deque(maxlen=RECENT_STRETCHES)
        self._last_time = 0.0
        self._loading_began: ev.Loading | None = None  # the first report of the present activity
        for event in events:
            self.apply(event)

    def apply(self, event: ev.Event) -> None:
        if isinstance(event, ev.Loading):
            last = self.loading
            if not (last and last.activity == event.activity and last.done <= event.done):
                self._loading_began = event
            self.loading, self.status, self.cause = event, "running", None
            return
        if self.status == "running" and not self.loading and not isinstance(event, ev.Started):
            self.seconds += max(0.0, event.time - self._last_time)
        self._last_time = event.time
        self.timeline.append(Moment(self.steps_done, event))
        if isinstance(event, ev.Stepped):
            self._apply_steps(event)
        else:
            self.milestones.append(event)
            self._apply_milestone(event)

    def _apply_steps(self, event: ev.Stepped) -> None:
        if (event.task, event.phase) not in self.curves:
            self.curves[event.task, event.phase] = Curve(event.steps_per_epoch)
        curve = self.curves[event.task, event.phase]
        before, steps = len(curve.losses.get("total", [])), len(event.losses["total"])
        for term in curve.losses | event.losses:  # a term is 0 in the steps that lack it
            if term not in curve.losses:
                curve.losses[term] = [0.0] * before
            curve.losses[term] += event.losses.get(term) or [0.0] * steps
        for gate, fired in event.fired.items():
            by_task = self.firings[gate]
            firings = by_task.get(event.task) or by_task.setdefault(event.task, Firings())
            firings.chances += steps
            firings.steps += fired
        self.epoch = (event.first_step + steps - 1) // event.steps_per_epoch
        self.steps_done += steps
        self.images_done += event.images
        self.step_seconds += event.seconds
        self.device_bytes = event.device_bytes
        self._recent.append(event)

    def _apply_milestone(self, event: ev.Event) -> None:
        match event:
            case ev.Started():
                self.starts.append(event)
                self.loading, self.status, self.cause = None, "running", None
            case ev.Prepared():
                self.prepared = event
            case ev.PhaseBegan():
                self._phase, self.task = event.phase, event.task
                if event.phase in ("training", "fine-tuning"):
                    self.epoch = 0
            case ev.MemoryUpdated():
                self.memory, self.state_bytes = event, event.stored_bytes
            case ev.TaskEnded():
                self.state_bytes = event.state_bytes
            case ev.Noted(about_results=True):
                self.warnings.append(event.text)
            case ev.Evaluated():
                self.evaluations.setdefault(Variant(event.model, event.finetuned), []).append(event)
            case ev.Scored():
                self.scores.append(event)
            case ev.Measured():
                self.measured |= event.values
            case ev.WeightsSaved():
                self.weights_sha256, self.saved = event.sha256, event
            case ev.Compared():
                self.comparison = event
            case ev.StatusChanged():
                self.loading, self.status, self.cause = None, event.status, event.cause

    @property
    def phase(self) -> ev.Phase:
        return "loading" if self.loading else self._phase

    @property
    def loading_seconds(self) -> float:
        """Of importing torch, downloading, decoding and encoding, over all starts."""
        return sum(start.loading_seconds for start in self.starts)

    @property
    def method_source(self) -> MethodSource | None:
        """The latest, with the digests of any others that trained a part of the run."""
        sources = [start.method_source for start in self.starts if start.method_source]
        digests = [digest for digest, _ in groupby(source.digest for source in sources)]
        return sources[-1].model_copy(update={"earlier_digests": digests[:-1]}) if sources else None

    @property
    def progress(self) -> float:
        """The share of all steps' images that is done, from 0 to 1."""
        if self.saved or not self.prepared:
            return float(bool(self.saved))
        return self.images_done / max(self.prepared.total_images, 1)

    @property
    def images_per_second(self) -> float | None:
        """Of late, counting the current task's images and not the replayed rows."""
        seconds = sum(stretch.seconds for stretch in self._recent)
        return sum(stretch.images for stretch in self._recent) / seconds if seconds else None

    @property
    def training_seconds_left(self) -> float | None:
        if not (self.prepared and (rate := self.images_per_second)):
            return None
        return (self.prepared.total_images - self.images_done) / rate

    @property
    def seconds_left(self) -> float | None:
        """Of training. While it loads, of the present activity alone, at its mean pace."""
        if not self.loading:
            return self.training_seconds_left
        first, last = self._loading_began, self.loading
        if not (first and first.done < last.done < last.total):
            return None
        return (last.time - first.time) * (last.total - last.done) / (last.done - first.done)

    def metrics(self, variant: Variant) -> Metrics | None:
        evaluations = self.evaluations.get(variant)
        return measure(evaluations) if evaluations else None

    def metrics_at(self, event: ev.Evaluated) -> Metrics:
        """As they stood after that evaluation."""
        evaluations = self.evaluations[Variant(event.model, event.finetuned)]
        return measure(evaluations[: evaluations.index(event) + 1])
