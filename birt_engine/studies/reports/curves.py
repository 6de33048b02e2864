"""The numbers behind a study's curves and its heat map, for the app and the figures alike."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple

from birt_engine.config.presets.preset import Preset
from birt_engine.config.presets.toml_text import format_value
from birt_engine.runs.history import RunHistory
from birt_engine.runs.summary import RunSummary, headline_variant
from birt_engine.studies.reports.labels import with_method_title
from birt_engine.studies.reports.rows import Row

Points = Mapping[float, float]  # y by x


class Band(NamedTuple):
    """A curve's mean over seeds, with one sample standard deviation on each side."""

    xs: list[float]
    means: list[float]
    spreads: list[float]  # 0 where there is only one seed


def band_of(by_seed: Iterable[Points]) -> Band:
    """Each point is the mean of the seeds that have come so far."""
    by_x = defaultdict(list)
    for points in by_seed:
        for x, y in points.items():
            by_x[x].append(y)
    xs = sorted(by_x)
    means = [fmean(by_x[x]) for x in xs]
    spreads = [  # statistics.stdev is exact, and too slow for a live screen
        math.hypot(*(y - mean for y in by_x[x])) / math.sqrt(max(len(by_x[x]) - 1, 1))
        for x, mean in zip(xs, means, strict=True)
    ]
    return Band(xs, means, spreads)


def accuracy_points(summary: RunSummary, before_finetune: bool = False) -> Points:
    """The accuracy on all classes seen, by the number of tasks learnt."""
    preset = summary.preset
    key = preset.headline_model if before_finetune else headline_variant(preset).key
    metrics = summary.variants.get(key)
    return dict(enumerate(metrics.accuracy_after_task, 1)) if metrics else {}


def loss_points(preset: Preset, history: RunHistory, points_in_a_task: int) -> Points:
    """The training loss. Task t lies between t ± 0.5, so that runs of any length line up."""
    points = {}
    for (task, phase), curve in history.curves.items():
        if phase != "training":
            continue
        losses = curve.losses["total"]
        steps = curve.steps_per_epoch * preset.traits.epochs(preset.training, curve.steps_per_epoch)
        if (task, phase) != (history.task, history.phase) or history.status == "finished":
            steps = len(losses)
        for point in range(points_in_a_task):
            start = steps * point // points_in_a_task
            stop = max(start + 1, steps * (point + 1) // points_in_a_task)
            if stop <= len(losses):
                points[task + 0.5 + (point + 0.5) / points_in_a_task] = fmean(losses[start:stop])
    return points


class Axis(NamedTuple):
    key: str
    values: list[str]


class Grid(NamedTuple):
    down: Axis
    across: Axis
    rows: list[list[Row | None]]


def grid_of(rows: Sequence[Row]) -> Grid | None:
    """The rows arranged by two settings, if two are needed, and enough, to tell them apart."""
    values: dict[str, list[Any]] = {
        key: [r.settings[key] for r in rows] for key in rows[0].settings
    }
    values = {"variant": [row.variant for row in rows]} | values
    texts = {key: list(map(_value_text, rows, column)) for key, column in values.items()}
    axes = [Axis(key, _in_order(values[key], texts[key])) for key in values]
    pairs = [
        (down, across)
        for down, across in combinations([a for a in axes if 1 < len(a.values) < len(rows)], 2)
        if len(set(zip(texts[down.key], texts[across.key], strict=True))) == len(rows)
        if len(down.values) * len(across.values) < 2 * len(rows)  # at least half is filled
    ]
    if not pairs:
        return None
    down, across = min(pairs, key=lambda pair: len(pair[0].values) * len(pair[1].values))
    at = dict(zip(zip(texts[down.key], texts[across.key], strict=True), rows, strict=True))
    return Grid(down, across, [[at.get((y, x)) for x in across.values] for y in down.values])


def _value_text(row: Row, value: Any) -> str:
    return "unset" if value is None else with_method_title(format_value(value), row.example)


def _in_order(values: Sequence[Any], texts: Sequence[str]) -> list[str]:
    """Numbers rise, and other values keep the sweep's order."""
    by_text = dict(zip(texts, values, strict=True))
    are_numbers = all(isinstance(value, int | float) for value in values)
    return sorted(by_text, key=by_text.__getitem__) if are_numbers else list(by_text)
