"""Runs side by side: their curves, their figures, and the settings in which they differ."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from textual.content import Content
from textual.geometry import Size

from birt_engine import RunSummary
from birt_engine.common import format_bytes, format_duration, format_percent
from birt_engine.config import format_value
from birt_engine.runs import RunHistory, caveats_of, headline_variant, marked_percent, mismatches
from birt_engine.studies.reports import differing_settings
from birt_tui.app.runs.panels.panel import epochs_of
from birt_tui.app.themes import MUTED, WARNING, series_colour
from birt_tui.app.widgets.cells import (
    BLANK,
    Piece,
    left,
    line,
    paragraphs,
    status_badge,
    text,
    widest,
    wrapped,
)
from birt_tui.app.widgets.chart import Figure, Series, task_labels, thin

_NARROWEST = 14
_WIDEST = 34
_FIGURES: dict[str, Callable[[RunSummary], Piece]] = {
    "Last accuracy": lambda s: text(marked_percent(s.last_accuracy, s.preset), "bold"),
    "Before tuning": lambda s: marked_percent(s.last_accuracy_before_finetune, s.preset, False),
    "Average": lambda s: format_percent(s.average_accuracy),
    "Forgetting": lambda s: format_percent(s.forgetting),
    "Transfer": lambda s: format_percent(s.backward_transfer),
    "Task-IL": lambda s: format_percent(s.task_incremental_accuracy),
    "Buffer": lambda s: format_bytes(s.buffer_bytes),
    "Kept in all": lambda s: format_bytes(s.state_bytes),
    "Time": lambda s: format_duration(s.total_seconds),
    "Status": lambda s: status_badge(s.status),
    "Id": lambda s: text(s.id, MUTED),
}


class ComparedRun(NamedTuple):
    summary: RunSummary
    history: RunHistory


def _task_count(runs: Sequence[ComparedRun]) -> int:
    return max(1, *(len(run.summary.tasks) for run in runs))


def loss_overlay(runs: Sequence[ComparedRun], logarithmic: bool, columns: int) -> Figure:
    """Every task is one unit wide, so that runs of different lengths line up."""
    tasks = _task_count(runs)
    labels = task_labels([task + 0.5 for task in range(tasks)], columns)
    figure = Figure(x_limits=(0, tasks), x_labels=labels, logarithmic=logarithmic)
    for index, (summary, history) in enumerate(runs):
        for (task, phase), curve in history.curves.items():
            if phase == "training":
                done = len(curve) / (curve.steps_per_epoch * epochs_of(summary.preset, curve))
                xs, ys = thin(curve.losses["total"], max(2, columns // tasks), task, done)
                figure.series.append(Series(xs, ys, series_colour(index)))
    return figure


def accuracy_overlay(runs: Sequence[ComparedRun], columns: int) -> Figure:
    tasks = _task_count(runs)
    labels = task_labels(range(tasks), columns)
    figure = Figure(x_limits=(-0.3, tasks - 0.7), x_labels=labels)
    for index, (summary, _) in enumerate(runs):
        if metrics := summary.variants.get(headline_variant(summary.preset).key):
            ys = metrics.accuracy_after_task
            figure.series.append(Series(range(len(ys)), ys, series_colour(index)))
    heights = [y for series in figure.series for y in series.ys] or [0, 100]
    low = min(90, 10 * math.floor(min(heights) / 10))
    figure.y_limits = low, max(low + 10, 10 * math.ceil(max(heights) / 10))
    return figure


def _warnings(summaries: Sequence[RunSummary]) -> Iterator[str]:
    trained = [summary for summary in summaries if summary.tasks]
    yield from (f"! {mismatch}." for mismatch, _ in mismatches(trained))
    yield from map(str, caveats_of(*(summary.preset for summary in summaries)))
    yield from dict.fromkeys(f"! {warning}" for s in summaries for warning in s.warnings)


def draw_comparison(runs: Sequence[ComparedRun], size: Size) -> list[Content]:
    summaries = [run.summary for run in runs]
    settings = differing_settings(summary.preset for summary in summaries)
    label_width = widest([*settings, *_FIGURES]) + 2
    width = max(_NARROWEST, min(_WIDEST, (size.width - label_width) // len(runs)))

    def row(label: Piece, cells: Sequence[Piece]) -> Iterator[Content]:
        columns = [wrapped(cell, width - 1) for cell in cells]
        for y in range(max(map(len, columns))):
            parts = (left(column[y] if y < len(column) else "", width) for column in columns)
            yield line(left("" if y else label, label_width), *parts).rstrip()

    names = [
        text(f"━ {s.sweep_variant or s.name}", f"bold {series_colour(index)}")
        for index, s in enumerate(summaries)
    ]
    lines = [*row("", names)]
    for key, values in settings.items():
        lines += row(text(key, "$text-primary"), [format_value(v) or "unset" for v in values])
    if not settings:
        lines.append(text("Their settings are the same.", MUTED))
    lines.append(BLANK)
    for warning in _warnings(summaries):
        lines += paragraphs(warning, size.width, WARNING)
    for label, figure in _FIGURES.items():
        lines += row(text(label, MUTED), [figure(summary) for summary in summaries])
    return lines
