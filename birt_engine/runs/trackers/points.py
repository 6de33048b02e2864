"""A run's curves as points, under the names that every tracker shows."""

import heapq
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from operator import itemgetter
from typing import NamedTuple

from birt_engine.runs.timeline import Evaluation, Reading, Timeline


class Point(NamedTuple):
    step: int
    time: float
    tags: Sequence[str]
    values: Sequence[float]  # one for each tag


def points_of(timeline: Timeline) -> Iterator[Point]:
    """In the order in which they happened, which resuming the run does not change."""
    return heapq.merge(_losses(timeline), map(_figures, timeline.figures), key=itemgetter(0))


def _losses(timeline: Timeline) -> Iterator[Point]:
    for each in timeline.stretches:
        tags = [_tag(each.phase, f"loss_{term}") for term in each.losses]
        rows = zip(*each.losses.values(), strict=True)
        yield from map(Point, each.numbers, each.times, repeat(tags), rows)


def _figures(each: Evaluation | Reading) -> Point:
    values: Mapping[str, float | None]
    if isinstance(each, Evaluation):
        tasks = {f"task_{task}": accuracy for task, accuracy in enumerate(each.by_task, 1)}
        group, values = each.variant.key, each.figures | tasks
    else:
        group, values = each.group, each.values
    known = {_tag(group, name): value for name, value in values.items() if value is not None}
    return Point(each.step, each.time, list(known), list(known.values()))


def _tag(group: str, name: str) -> str:
    """A plug-in names these, and MLflow makes file names of them."""
    return "/".join(re.sub(r"[^\w-]", "_", part)[:100] or "_" for part in (group, name))
