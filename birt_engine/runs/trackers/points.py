"""A run's curves as points, under the names that every tracker shows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, repeat
from typing import NamedTuple

from birt_engine.runs import events as ev
from birt_engine.runs.history import RunHistory, Variant, step_times


class Point(NamedTuple):
    step: int
    time: float
    tags: Sequence[str]
    values: Sequence[float]  # one for each tag


def points_of(history: RunHistory, start: int = 0) -> Iterator[Point]:
    """From that place in its timeline on. Resuming the run does not change their order."""
    for step, event in history.timeline[start:]:
        match event:
            case ev.Stepped():
                tags = [_tag(event.phase, f"loss_{term}") for term in event.losses]
                rows = zip(*event.losses.values(), strict=True)
                yield from map(Point, count(step + 1), step_times(event), repeat(tags), rows)
            case ev.Evaluated():
                metrics, variant = history.metrics_at(event), Variant(event.model, event.finetuned)
                tasks = {f"task_{n}": a for n, a in enumerate(metrics.accuracy_matrix[-1], 1)}
                yield _point(step, event.time, variant.key, metrics.figures | tasks)
            case ev.Measured():
                yield _point(step, event.time, "metrics", event.values)
            case ev.Scored():
                yield _point(step, event.time, "anytime", {"accuracy": event.accuracy})


def _point(step: int, time: float, group: str, values: Mapping[str, float | None]) -> Point:
    known = {_tag(group, name): value for name, value in values.items() if value is not None}
    return Point(step, time, list(known), list(known.values()))


def _tag(group: str, name: str) -> str:
    """A plug-in names these, and MLflow makes file names of them."""
    return "/".join(re.sub(r"[^\w-]", "_", part)[:100] or "_" for part in (group, name))
