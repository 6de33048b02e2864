"""Draws the sweep screen's curves, differences, heat map, settings and notes."""

import math
from collections.abc import Iterator, Mapping, Sequence

from textual.content import Content
from textual.geometry import Size

from birt_engine.common import format_duration
from birt_engine.config import describe_settings, differing_settings
from birt_engine.studies import reports
from birt_engine.studies.reports import Band, Row
from birt_tui.app.runs.panels.heat_map import shade
from birt_tui.app.studies.sweep_state import Results
from birt_tui.app.themes import FAINT, HEADING, MUTED, WARNING
from birt_tui.app.widgets.cells import (
    BLANK,
    Piece,
    left,
    line,
    paragraphs,
    right,
    spread,
    text,
    value_text,
    widest,
    wrapped,
)
from birt_tui.app.widgets.chart import Figure, Series, task_labels

Coloured = Sequence[tuple[Row, str]]
_GAP = 2
_NARROWEST, _WIDEST = 14, 34  # a column of settings
_HOW_TO_READ = (
    "Runs of the same seed are compared. If an interval holds 0, these seeds do not show which is "
    "better. To add seeds, make the same sweep again with more of them. Enter compares with the "
    "table's row at the cursor."
)
_NO_GRID = (
    "A heat map needs a sweep over exactly two settings. To make one, fill in two of the Vary "
    "fields after ctrl+g, in Presets (f2)."
)


def accuracy_figure(bands: Sequence[tuple[Band, str]], tasks: int, columns: int) -> Figure:
    series = [_series(band, colour, 100) for band, colour in bands]
    labels = task_labels(range(1, tasks + 1), columns)
    return Figure(series, (0.7, tasks + 0.3), labels, from_zero=False)


def loss_figure(
    bands: Sequence[tuple[Band, str]], tasks: int, logarithmic: bool, columns: int
) -> Figure:
    series = [_series(band, colour, math.inf) for band, colour in bands]
    labels = task_labels(range(1, tasks + 1), columns)
    return Figure(series, (0.5, tasks + 0.5), labels, logarithmic=logarithmic)


def _series(band: Band, colour: str, most: float) -> Series:
    """The band ends at 0 and at `most`, as its measure does."""
    pairs = list(zip(band.means, band.spreads, strict=True))
    lows = [max(0, mean - std) if mean >= 0 else mean - std for mean, std in pairs]
    highs = [min(most, mean + std) for mean, std in pairs]
    return Series(band.xs, band.means, colour, lows, highs)


def draw_differences(rows: Coloured, reference: Row | None, key: str, size: Size) -> list[Content]:
    others = [(row, colour) for row, colour in rows if row is not reference and row.counted]
    if reference is None or not others:
        return paragraphs("Differences show once two rows have finished runs.", size.width, MUTED)
    found = [reports.paired_difference(row, reference, key) for row, _ in others]
    cells = [["Pairs", "Mean", "95% interval", "p"]]
    cells += [reports.format_difference(key, difference) for difference in found]
    widths = [widest(column) + _GAP for column in zip(*cells, strict=True)]
    name_width = min(widest(row.title for row, _ in others), size.width - sum(widths))
    room = min(size.width - name_width - sum(widths) - _GAP, 60)
    ends = [0.0, *(end for each in found for end in each[1:4] if end is not None)]
    heading, *figures = (line(*map(right, row, widths)) for row in cells)
    lines = [line(left("", name_width), text(heading.plain, f"bold {MUTED}"))]
    for (row, colour), difference, numbers in zip(others, found, figures, strict=True):
        is_clear = difference.p is not None and difference.p < 1 - reports.CONFIDENCE
        plot = _interval(difference, min(ends), max(ends), colour, room) if room > 8 else BLANK
        numbers = numbers.stylize("bold") if is_clear else numbers
        lines.append(line(left(row.title, name_width), numbers, " " * _GAP, plot).rstrip())
    return [*lines, BLANK, *paragraphs(_HOW_TO_READ, size.width, MUTED)]


def _interval(
    difference: reports.Difference, least: float, most: float, colour: str, width: int
) -> Content:
    """The mean and its interval, beside a line at 0."""

    def column(value: float) -> int:
        return round((value - least) / ((most - least) or 1) * (width - 1))

    cells = [text("·", FAINT)] * width
    if difference.low is not None and difference.high is not None:
        for x in range(column(difference.low), column(difference.high) + 1):
            cells[x] = text("─", colour)
    cells[column(0)] = text("┼" if cells[column(0)].plain == "─" else "│", MUTED)
    if difference.mean is not None:
        cells[column(difference.mean)] = text("●", colour)
    return line(*cells)


def draw_heat_map(grid: reports.Grid | None, key: str, size: Size) -> list[Content]:
    if grid is None:
        return paragraphs(_NO_GRID, size.width, MUTED)
    (down_key, down), (across_key, across) = grid.down, grid.across
    estimates = [[row.estimate(key) if row else None for row in rows] for rows in grid.rows]
    means = [each.mean for row in estimates for each in row if each] or [0.0]
    least, span = min(means), (max(means) - min(means)) or 1
    name_width = min(widest([down_key, *down]) + 1, size.width // 3)
    width = max(8, min(16, (size.width - name_width) // len(across)))

    def cell(estimate: reports.Estimate | None) -> Content:
        if estimate is None:
            return text("–".center(width), MUTED)
        share = (estimate.mean - least) / span
        figure = reports.format_estimate(key, estimate)
        figure = figure if len(figure) < width else figure.split()[0]
        colours = shade(round(100 * (1 - share if reports.is_less_better(key) else share)))
        return Content.styled(figure.center(width), colours)

    names = (left(text(name.center(width), "bold"), width) for name in across)
    lines = [
        line(" " * name_width, text(across_key.center(width * len(across)), MUTED)),
        line(left(text(down_key, MUTED), name_width), *names),
    ]
    is_tall = 3 * len(down) + len(lines) <= size.height
    for name, row in zip(down, estimates, strict=True):
        cells = line(*map(cell, row))
        blank = line(" " * name_width, Content(" " * len(cells), list(cells.spans)))
        padding = [blank] if is_tall else []
        lines += [*padding, line(left(text(name, "bold"), name_width), cells), *padding]
    return lines


def draw_settings(rows: Coloured, shared: Mapping[str, object], size: Size) -> list[Content]:
    settings = differing_settings(row.example.preset for row, _ in rows)
    if any(len(row.entries) > 1 for row, _ in rows):
        settings.pop("seed", None)
    key_width = widest([*settings, "Time of a run"]) + _GAP
    narrowest = max(_NARROWEST, widest(word for row, _ in rows for word in row.title.split()) + 1)
    width = min(_WIDEST, max(narrowest, (size.width - key_width) // len(rows)))

    def draw(label: Piece, cells: Sequence[Piece]) -> Iterator[Content]:
        columns = [wrapped(cell, width - 1) for cell in cells]
        for y in range(max(map(len, columns))):
            parts = (left(column[y] if y < len(column) else "", width) for column in columns)
            yield line(left("" if y else label, key_width), *parts).rstrip()

    lines = [*draw("", [text(row.title, f"bold {colour}") for row, colour in rows])]
    for key, values in settings.items():
        lines += draw(text(key, "$text-primary"), [value_text(v) or "unset" for v in values])
    times = [[summary.total_seconds for summary in row.summaries] for row, _ in rows]
    means = [format_duration(sum(each) / len(each)) if each else "–" for each in times]
    lines += draw(text("Time of a run", MUTED), means)
    lines += [BLANK, text("The same in all, beside the defaults", HEADING)]
    return lines + paragraphs(describe_settings(shared), size.width)


def draw_notes(results: Results, size: Size) -> list[Content]:
    table = results.table
    warnings = [row for each in table.warnings for row in wrapped(text(each, WARNING), size.width)]
    return [
        *([*warnings, BLANK] if warnings else []),
        text("The table", HEADING),
        *paragraphs("\n".join([table.caption, *table.notes]), size.width),
        BLANK,
        text("The curves", HEADING),
        *paragraphs(
            "A line is the mean over seeds, and its band is one standard deviation on each side. "
            "Runs that are still training count as far as they have come.",
            size.width,
        ),
    ]


def draw_first_warning(warnings: list[str], size: Size) -> list[Content]:
    more = text("Notes (6) has all", MUTED)
    return [spread(text(f" ! {first}", WARNING), more, size.width) for first in warnings[:1]]
