"""A report's figures. They use no pyplot, and so need no display and keep no global state."""

import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from birt_engine.common.text import format_bytes
from birt_engine.runs.summary import RunSummary, headline_variant
from birt_engine.studies.reports.differences_figure import differences_figure
from birt_engine.studies.reports.measures import Estimate, metrics_of
from birt_engine.studies.reports.plot_style import figure_style, plot_text
from birt_engine.studies.reports.rows import Report, Row

ROWS_IN_A_FIGURE = 9
_POINTS_IN_A_TASK = 60
_NUMBERED_TASKS = 10  # more leave no room for a number in each cell
_TITLE_WIDTH, _DOMAIN_WIDTH = 36, 14
_MARKERS = "osD^vP<X>"  # tell the lines apart in grey too


def draw_figures(
    report: Report, measures: Sequence[str], formats: Sequence[str]
) -> dict[str, bytes]:
    """Files by name. Many rows are spread over `loss.png`, `loss-2.png` and so on."""
    files = {}
    with figure_style():
        for name, figure in _figures(report, measures):
            _add_warnings(figure, report.warnings)
            for extension in formats:
                contents = io.BytesIO()
                figure.savefig(contents, format=extension)
                files[f"{name}.{extension}"] = contents.getvalue()
    return files


def _figures(report: Report, measures: Sequence[str]) -> Iterator[tuple[str, Figure]]:
    rows = [row for row in report.rows if row.counted]
    for page, start in enumerate(range(0, len(rows), ROWS_IN_A_FIGURE), 1):
        shown, suffix = rows[start : start + ROWS_IN_A_FIGURE], f"-{page}" * (page > 1)
        yield f"accuracy{suffix}", accuracy_figure(shown)
        yield f"bytes{suffix}", bytes_figure(shown)
        yield f"loss{suffix}", loss_figure(shown)
        yield f"matrix{suffix}", matrix_figure(shown)
        if scored := [row for row in shown if row.estimate("anytime_accuracy")]:
            yield f"anytime{suffix}", anytime_figure(scored)
        if report.reference and (others := [r for r in shown if r is not report.reference]):
            yield f"differences{suffix}", differences_figure(others, report.reference, measures)


def accuracy_figure(rows: Sequence[Row]) -> Figure:
    stages = {"Without fine-tuning": False}
    if any(headline_variant(row.example.preset).finetuned for row in rows):
        stages = {"Before fine-tuning": True, "After fine-tuning": False}
    figure = Figure(figsize=(2 + 3.2 * len(stages), 3.2))
    panels = figure.subplots(1, len(stages), sharey=True, squeeze=False)[0]
    for axes, (title, before) in zip(panels, stages.items(), strict=True):
        for index, row in enumerate(rows):
            by_seed = [metrics_of(summary, before).accuracy_after_task for summary in row.summaries]
            tasks = np.arange(len(by_seed[0])) + 1
            _plot_with_band(axes, tasks, by_seed, f"C{index}", _MARKERS[index])
        axes.set(title=title, xlabel="Tasks learnt", ylim=(0, 102))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(axis="y", alpha=0.3)
    panels[0].set_ylabel("Accuracy on all classes seen (%)")
    _add_legend(figure, panels[0].lines, rows)
    return figure


def anytime_figure(rows: Sequence[Row]) -> Figure:
    figure = Figure(figsize=(6.4, 3.2))
    axes = figure.subplots()
    for index, row in enumerate(rows):
        by_seed = [run.history().scores for run, _ in row.counted]
        shortest = min(by_seed, key=len)  # seeds with other class orders may differ by a few steps
        accuracies = [[score.accuracy for score in each[: len(shortest)]] for each in by_seed]
        _plot_with_band(axes, [score.step for score in shortest], accuracies, f"C{index}", ".")
    axes.set(xlabel="Training steps", ylabel="Accuracy on all classes seen (%)", ylim=(0, 102))
    axes.grid(axis="y", alpha=0.3)
    _add_legend(figure, axes.lines, rows)
    return figure


def _add_legend(figure: Figure, handles: Sequence[Any], rows: Sequence[Row]) -> None:
    banded = any(len(row.counted) > 1 for row in rows)
    figure.legend(
        handles,
        [_title(row) for row in rows],
        loc="outside right center",
        title="Mean ± std. deviation" if banded else None,
    )


def bytes_figure(rows: Sequence[Row]) -> Figure:
    """Last accuracy against all that is kept between tasks, with a panel for each data set."""
    datasets = list(dict.fromkeys(row.example.preset.data.dataset for row in rows))
    figure = Figure(figsize=(2 + 3.6 * len(datasets), 3.2))
    panels = figure.subplots(1, len(datasets), sharex=True, squeeze=False)[0]
    points = [
        panels[datasets.index(row.example.preset.data.dataset)].errorbar(
            row.state_bytes, last.mean, last.std, fmt=f"C{index}{_MARKERS[index]}", capsize=3
        )
        for index, row in enumerate(rows)
        for last in [row.estimate("last_accuracy") or Estimate(math.nan, None)]
    ]
    powers = [math.log10(row.state_bytes) for row in rows if row.state_bytes] or [3]
    ticks = [10**power for power in range(math.floor(min(powers)), math.floor(max(powers)) + 2)]
    keeps_nothing = any(row.state_bytes == 0 for row in rows)
    for axes, dataset in zip(panels, datasets, strict=True):
        axes.set_xscale("symlog", linthresh=ticks[0], linscale=0.4)  # so that 0 has a place
        shown = [0] * keeps_nothing + ticks
        axes.set_xticks(shown, [format_bytes(tick).replace(".0", "") for tick in shown])
        axes.set_xlim(ticks[0] * (-0.3 if keeps_nothing else 1), ticks[-1])
        axes.set(title=dataset, xlabel="Kept between tasks, beyond the weights")
        axes.margins(y=0.12)
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("Last accuracy (%)")
    _add_legend(figure, points, rows)
    return figure


def loss_figure(rows: Sequence[Row]) -> Figure:
    figure, panels = _panel_for_each(rows, height=2.3)
    for axes, row in zip(panels, rows, strict=True):
        histories = [run.history() for run, _ in row.counted]
        tasks = len(row.example.tasks)
        for task in range(tasks):
            curves = [h.curves.get((task, "training")) for h in histories]
            if not (losses := [curve.losses["total"] for curve in curves if curve]):
                continue  # a lesson does not train its parent's tasks
            points = min(_POINTS_IN_A_TASK, *map(len, losses))
            by_seed = [_thinned(each, points) for each in losses]
            places = task + 0.5 + (np.arange(points) + 0.5) / points
            _plot_with_band(axes, places, by_seed, f"C{task}", "." if points == 1 else "")
        axes.set(xlim=(0.5, tasks + 0.5), ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.supxlabel("Task, from its first step to its last", fontsize="medium")
    figure.supylabel("Training loss, all terms", fontsize="medium")
    return figure


def matrix_figure(rows: Sequence[Row]) -> Figure:
    figure, panels = _panel_for_each(rows, height=2.8)
    for axes, row in zip(panels, rows, strict=True):
        tasks = len(row.example.tasks)
        matrix = np.full((tasks, tasks), np.nan)
        for after in range(tasks):
            by_seed = [summary.accuracy_matrix[after] for summary in row.summaries]
            matrix[after, : after + 1] = np.mean(by_seed, axis=0)
        edges = np.arange(tasks + 1) + 0.5
        mesh = axes.pcolormesh(edges, edges, matrix, vmin=0, vmax=100, cmap="viridis")
        axes.set(
            aspect="equal", ylim=(tasks + 0.5, 0.5), xlabel="Task evaluated", ylabel="After task"
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if tasks <= _NUMBERED_TASKS:
            _number_cells(axes, matrix)
            _name_domains(axes, row.summaries)
    figure.colorbar(mesh, ax=panels, label="Accuracy (%)", shrink=0.7)
    return figure


def _number_cells(axes: Axes, matrix: np.ndarray) -> None:
    size = min(9, 60 / len(matrix))
    for (after, task), value in np.ndenumerate(matrix):
        if task <= after:
            colour = "black" if value > 55 else "white"
            axes.text(
                task + 1, after + 1, f"{value:.0f}", ha="center", va="center", c=colour, size=size
            )


def _name_domains(axes: Axes, summaries: Sequence[RunSummary]) -> None:
    """Unless the seeds took them in different orders."""
    domains = summaries[0].domains
    if domains and all(summary.domains == domains for summary in summaries):
        places = range(1, len(domains) + 1)
        names = [plot_text(domain, _DOMAIN_WIDTH, max_lines=2) for domain in domains]
        axes.set_xticks(places, names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(places, names)


def _panel_for_each(rows: Sequence[Row], height: float) -> tuple[Figure, list[Axes]]:
    columns = 2 if len(rows) == 4 else min(len(rows), 3)
    lines = math.ceil(len(rows) / columns)
    figure = Figure(figsize=(0.6 + 3 * columns, 0.3 + height * lines))
    return figure, [
        figure.add_subplot(lines, columns, place, title=_title(row))
        for place, row in enumerate(rows, 1)
    ]


def _title(row: Row) -> str:
    seeds = len(row.counted)
    return plot_text(row.label + f" (n = {seeds})" * (seeds > 1), _TITLE_WIDTH)


def _thinned(losses: Sequence[float], points: int) -> list[float]:
    return [float(stretch.mean()) for stretch in np.array_split(np.asarray(losses), points)]


def _plot_with_band(
    axes: Axes, x: ArrayLike, by_seed: Sequence[Sequence[float]], colour: str, marker: str
) -> None:
    mean = np.mean(by_seed, axis=0)
    axes.plot(x, mean, color=colour, marker=marker, markersize=4, linewidth=1.3)
    if len(by_seed) > 1:
        spread = np.std(by_seed, axis=0, ddof=1)
        axes.fill_between(x, mean - spread, mean + spread, color=colour, alpha=0.2, linewidth=0)


def _add_warnings(figure: Figure, warnings: Sequence[str]) -> None:
    """Below the figure, which the tight bounding box then grows to hold."""
    if warnings:
        width = round(17 * figure.get_figwidth())
        lines = [plot_text(f"Warning: {warning}", width) for warning in warnings]
        figure.text(0.01, 0, "\n".join(lines), va="top", size=7, color="firebrick")
