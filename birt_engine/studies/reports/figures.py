"""A report's figures. They use no pyplot, and so need no display and keep no global state."""

import io
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from birt_engine.common.text import format_bytes
from birt_engine.runs.summary import RunSummary, headline_variant
from birt_engine.studies.reports.curves import (
    Grid,
    Points,
    accuracy_points,
    band_of,
    grid_of,
    loss_points,
)
from birt_engine.studies.reports.measures import Estimate, format_measure, heading, is_less_better
from birt_engine.studies.reports.plot_style import figure_style, plot_text
from birt_engine.studies.reports.rows import CONFIDENCE, Report, Row, paired_difference

ROWS_IN_A_FIGURE = 9
_POINTS_IN_A_TASK = 60
_NUMBERED_TASKS = 10  # more leave no room for a number in each cell
_TITLE_WIDTH, _TICK_WIDTH = 36, 14
_INCHES_FOR_A_LETTER = 0.07
_PIXELS_IN_AN_INCH = 110  # on the page, so that a figure's text is as large as a caption's
_MARKERS = "osD^vP<X>"  # tell the lines apart in grey too
_CAPTIONS = {
    "accuracy": "Accuracy on all the classes seen so far, after each task.",
    "heatmap": "The mean over seeds at each point of the grid.",
    "differences": "Paired differences. Where an interval holds 0, the seeds do not settle it.",
    "bytes": "Last accuracy against the size of the memory.",
    "loss": "The training loss through each task.",
    "matrix": "The mean accuracy on each task, after each task.",
    "anytime": "Accuracy while training, taken every few steps.",
}


class DrawnFigure(NamedTuple):
    name: str
    caption: str
    width: int  # in pixels, on a page
    files: dict[str, bytes]  # by format


def draw_figures(
    report: Report, measures: Sequence[str], formats: Collection[str]
) -> list[DrawnFigure]:
    """Many rows are spread over `loss`, `loss-2` and so on."""
    drawn = []
    with figure_style():
        for name, figure in _figures(report, measures):
            _add_warnings(figure, report.warnings)
            files = {}
            for extension in formats:
                figure.savefig(contents := io.BytesIO(), format=extension)
                files[extension] = contents.getvalue()
            width = round(_PIXELS_IN_AN_INCH * figure.get_figwidth())
            drawn.append(DrawnFigure(name, _CAPTIONS[name.partition("-")[0]], width, files))
    return drawn


def _figures(report: Report, measures: Sequence[str]) -> Iterator[tuple[str, Figure]]:
    rows = [row for row in report.rows if row.counted]
    for page, start in enumerate(range(0, len(rows), ROWS_IN_A_FIGURE), 1):
        shown, suffix = rows[start : start + ROWS_IN_A_FIGURE], f"-{page}" if page > 1 else ""
        yield f"accuracy{suffix}", accuracy_figure(shown)
        key = "last_accuracy" if "last_accuracy" in measures else measures[0]
        if page == 1 and any(row.estimate(key) for row in rows) and (grid := grid_of(report.rows)):
            yield "heatmap", heat_map_figure(grid, key)
        if report.reference and (others := [r for r in shown if r is not report.reference]):
            yield f"differences{suffix}", differences_figure(others, report.reference, measures)
        yield f"bytes{suffix}", bytes_figure(shown)
        yield f"loss{suffix}", loss_figure(shown)
        yield f"matrix{suffix}", matrix_figure(shown)
        if scored := [row for row in shown if row.estimate("anytime_accuracy")]:
            yield f"anytime{suffix}", anytime_figure(scored)


def accuracy_figure(rows: Sequence[Row]) -> Figure:
    stages = {"Without fine-tuning": False}
    if any(headline_variant(row.example.preset).finetuned for row in rows):
        stages = {"Before fine-tuning": True, "After fine-tuning": False}
    figure = Figure(figsize=(2 + 3.2 * len(stages), 3.2))
    panels = figure.subplots(1, len(stages), sharey=True, squeeze=False)[0]
    for axes, (title, before) in zip(panels, stages.items(), strict=True):
        for index, row in enumerate(rows):
            by_seed = [accuracy_points(summary, before) for summary in row.summaries]
            _plot_with_band(axes, by_seed, f"C{index}", _MARKERS[index])
        axes.set(title=title, xlabel="Tasks learnt")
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
        points: list[Points] = [
            {a.step: b.accuracy for a, b in zip(shortest, each, strict=False)} for each in by_seed
        ]
        _plot_with_band(axes, points, f"C{index}", ".")
    axes.set(xlabel="Training steps", ylabel="Accuracy on all classes seen (%)")
    axes.grid(axis="y", alpha=0.3)
    _add_legend(figure, axes.lines, rows)
    return figure


def _add_legend(figure: Figure, handles: Sequence[Any], rows: Sequence[Row]) -> None:
    """The figure grows by the legend's width, so that long labels do not squeeze its panels."""
    seeds = {len(row.counted) for row in rows}
    titles = [_title(row, with_seeds=len(seeds) > 1) for row in rows]
    of_all = f", n = {max(seeds)}" if len(seeds) == 1 else ""
    heading = f"Mean ± std. deviation{of_all}" if max(seeds) > 1 else None
    figure.legend(handles, titles, loc="outside right center", title=heading)
    longest = max(len(line) for title in titles for line in title.splitlines() or [""])
    figure.set_figwidth(figure.get_figwidth() + _INCHES_FOR_A_LETTER * max(0, longest - 18))


def bytes_figure(rows: Sequence[Row]) -> Figure:
    """Last accuracy against the memory's size, with a panel for each data set."""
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
        shown = [0, *ticks] if keeps_nothing else ticks
        axes.set_xticks(shown, [format_bytes(tick).replace(".0", "") for tick in shown])
        axes.set_xlim(ticks[0] * (-0.3 if keeps_nothing else 1), ticks[-1])
        axes.set(title=dataset, xlabel="Memory, not counting network weights")
        axes.margins(y=0.12)
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("Last accuracy (%)")
    _add_legend(figure, points, rows)
    return figure


def loss_figure(rows: Sequence[Row]) -> Figure:
    figure, panels = _panel_for_each(rows, height=2.3)
    for axes, row in zip(panels, rows, strict=True):
        by_seed = [
            loss_points(s.preset, run.history(), _POINTS_IN_A_TASK) for run, s in row.counted
        ]
        tasks = len(row.example.tasks)
        for task in range(tasks):
            within = [{x: y for x, y in each.items() if round(x) == task + 1} for each in by_seed]
            _plot_with_band(axes, within, f"C{task}", "", most=math.inf)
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


def differences_figure(rows: Sequence[Row], reference: Row, measures: Sequence[str]) -> Figure:
    """A panel for each measure, with a line for each row's interval."""
    figure = Figure(figsize=(2 + 1.8 * len(measures), 1 + 0.4 * len(rows)))
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for axes, key in zip(panels, measures, strict=True):
        axes.axvline(0, color="grey", linewidth=0.8)
        for place, row in enumerate(rows):
            _, mean, _, high, _ = paired_difference(row, reference, key)
            if mean is not None:
                reach = None if high is None else high - mean
                axes.errorbar(mean, place, xerr=reach, fmt="C0o", markersize=4, capsize=3)
        sense = "\n(less is better)" if is_less_better(key) else ""
        axes.set_title(plot_text(heading(key), _TITLE_WIDTH // 2) + sense)
    panels[0].set_yticks(range(len(rows)), [plot_text(r.title, _TITLE_WIDTH, 2) for r in rows])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    caption = f"Difference from {reference.title}, paired by seed, with {CONFIDENCE:.0%} intervals"
    figure.supxlabel(plot_text(caption, round(12 * figure.get_figwidth())), fontsize="medium")
    return figure


def heat_map_figure(grid: Grid, key: str) -> Figure:
    down, across = grid.down.values, grid.across.values
    estimates = [[row.estimate(key) if row else None for row in line] for line in grid.rows]
    means = np.array([[each.mean if each else np.nan for each in line] for line in estimates])
    figure = Figure(figsize=(2.4 + 0.8 * len(across), 1.2 + 0.5 * len(down)))
    axes = figure.subplots()
    mesh = axes.pcolormesh(means, cmap="viridis")
    middle = (np.nanmin(means) + np.nanmax(means)) / 2
    for (y, x), mean in np.ndenumerate(means):
        if not math.isnan(mean):
            colour = "black" if mean > middle else "white"
            axes.text(
                x + 0.5, y + 0.5, format_measure(key, mean), ha="center", va="center", c=colour
            )
    for axis, (name, values) in ((axes.xaxis, grid.across), (axes.yaxis, grid.down)):
        labels = [plot_text(value, _TICK_WIDTH, max_lines=2) for value in values]
        axis.set_ticks(np.arange(len(values)) + 0.5, labels)
        axis.set_label_text(plot_text(name, _TITLE_WIDTH))
    axes.invert_yaxis()
    figure.colorbar(mesh, label=plot_text(heading(key), _TITLE_WIDTH))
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
        names = [plot_text(domain, _TICK_WIDTH, max_lines=2) for domain in domains]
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


def _title(row: Row, with_seeds: bool = True) -> str:
    seeds = len(row.counted)
    suffix = f" (n\N{NBSP}=\N{NBSP}{seeds})" if with_seeds and seeds > 1 else ""
    return plot_text(row.title + suffix, _TITLE_WIDTH)


def _plot_with_band(
    axes: Axes, by_seed: Iterable[Points], colour: str, marker: str, most: float = 100
) -> None:
    x, mean, spread = map(np.array, band_of(by_seed))
    axes.plot(x, mean, color=colour, marker=marker, markersize=4, linewidth=1.3)
    if spread.any():
        edges = (mean - spread).clip(-most if mean.min() < 0 else 0), (mean + spread).clip(max=most)
        axes.fill_between(x, *edges, color=colour, alpha=0.2, linewidth=0)


def _add_warnings(figure: Figure, warnings: Sequence[str]) -> None:
    """Below the figure, which the tight bounding box then grows to hold."""
    if warnings:
        width = round(17 * figure.get_figwidth())
        lines = [plot_text(f"Warning: {warning}", width) for warning in warnings]
        figure.text(0.01, 0, "\n".join(lines), va="top", size=7, color="firebrick")
