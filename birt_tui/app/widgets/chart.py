"""Curves, drawn by textual-plot.

Everything is scaled to the unit square first: the library's own scaling fails on flat and on huge
data. A redraw holds the interpreter lock, which training needs, so live data is drawn sparingly.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from textual import events, on
from textual.color import Color
from textual.geometry import Size
from textual.timer import Timer
from textual_hires_canvas import Canvas
from textual_plot import HiResMode, NumericAxisFormatter, PlotWidget

_CELLS_PER_SECOND = 1500  # a larger chart is redrawn less often
_LABEL_WIDTH = 7
_BAND_STRENGTH = 0.32
_Edge = list[tuple[float, float]]


class Series(NamedTuple):
    xs: Sequence[float]
    ys: Sequence[float]
    colour: str
    lows: Sequence[float] = ()  # with `highs`, a band around the curve
    highs: Sequence[float] = ()


@dataclass
class Figure:
    series: list[Series] = field(default_factory=list)
    x_limits: tuple[float, float] = (0, 1)
    x_labels: dict[float, str] = field(default_factory=dict)
    marked: list[tuple[float, float]] = field(default_factory=list)  # stretches of the x axis
    logarithmic: bool = False
    from_zero: bool = True  # otherwise the y axis is fitted to the data


def thin(values: Sequence[float], points: int, start: float, length: float) -> list[list[float]]:
    """The x and the y of at most `points` means, spread over `length` from `start`."""
    count = max(1, min(points, len(values)))
    spans = list(pairwise(len(values) * n // count for n in range(count + 1)))
    return [
        [start + length * (a + b) / 2 / len(values) for a, b in spans],
        [sum(values[a:b]) / (b - a) for a, b in spans],
    ]


def round_ticks(low: float, high: float, most: int) -> list[float]:
    least = (high - low) / max(most - 0.5, 2)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def fit_axis(low: float, high: float, rows: int) -> tuple[float, float, list[float]]:
    """The limits of a y axis, and its ticks, which are round and a whole number of rows apart."""
    power = 10.0 ** math.floor(math.log10((high - low) / rows))
    steps = [power * factor for factor in (1, 2, 5, 10, 20, 50, 100, 200)]
    gaps = [gap for gap in (2, 3, 4, 5) if 2 * gap < rows] or [min(2, rows - 1) or 1]
    # Each row is one unit high. The finest unit in which the data fits is the best.
    units = sorted((step / gap, gap) for step in steps for gap in gaps)
    unit, gap = next(
        ((u, g) for u, g in units if round(high / u) - round(low / u) < rows), units[-1]
    )
    first, last = round(low / unit), round(high / unit)
    first = max(last - rows + 1, min(first, 0))  # spare rows go below, as far as 0
    ticks = [n * unit for n in range(first, first + rows) if n % gap == 0]
    return (first - 0.5) * unit, (first + rows - 0.5) * unit, ticks


class _Labels(NumericAxisFormatter):
    def __init__(self, labels: dict[float, str]) -> None:
        self._labels = labels

    def get_ticks(self, min_: float, max_: float, max_ticks: int = 8) -> list[float]:
        return list(self._labels)

    def get_labels_for_ticks(self, ticks: Sequence[float]) -> list[str]:
        return [self._labels[tick] for tick in ticks]


def _short(value: float) -> str:
    label = f"{round(value, 12) + 0.0:.4g}" if abs(value) > 1e-9 else f"{value:.0g}"
    spellings = (label, f"{value:.2g}", f"{value:.0e}")
    return next((s for s in spellings if len(s) < _LABEL_WIDTH), spellings[-1])


class Chart(PlotWidget, can_focus=False, inherit_bindings=False):
    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id, allow_pan_and_zoom=False)
        self.set_x_formatter(_Labels({}))
        self.set_y_formatter(_Labels({}))
        self.figure = Figure()
        self._source: Callable[[int], Figure] = lambda _: Figure()
        self._bands: list[tuple[_Edge, _Edge, Color]] = []
        self._next_draw = 0.0
        self._theme = ""
        self._drawn_size = Size()
        self._was_hidden = False
        self._pending: Timer | None = None

    def on_mount(self) -> None:
        self.margin_top, self.margin_bottom, self.margin_left = 0, 1, _LABEL_WIDTH

    @on(events.Show)
    @on(events.Resize)
    def _catch_up(self) -> None:
        if self._was_hidden or self.size != self._drawn_size:
            self._draw()

    def notify_style_update(self) -> None:
        """The library would draw everything again whenever the focus comes or goes."""
        if self._theme != self.app.theme:
            self._theme = self.app.theme
            super().notify_style_update()

    def show(self, source: Callable[[int], Figure], at_once: bool = True) -> None:
        """`source` makes a figure for a number of columns."""
        self._source = source
        if at_once or (wait := self._next_draw - time.monotonic()) <= 0:
            self._draw()
        elif self._pending is None:
            self._pending = self.set_timer(wait, self._draw)

    def _draw(self) -> None:
        if self._pending:
            self._pending.stop()
            self._pending = None
        columns = self.size.width - _LABEL_WIDTH - 2
        self._was_hidden = columns < 4 or self.size.height < 4
        if self._was_hidden:
            return
        self._next_draw = time.monotonic() + max(1.0, self.size.area / _CELLS_PER_SECOND)
        figure = self._source(columns)
        if (figure, self.size) == (self.figure, self._drawn_size):
            return
        self.figure, self._drawn_size = figure, self.size
        self.clear()
        self.set_xlimits(0, 1)
        self.set_ylimits(0, 1)
        first, last = figure.x_limits

        def across(x: float) -> float:
            return min(0.9999, max(0.0001, (x - first) / (last - first)))

        self.set_x_formatter(_Labels({across(x): name for x, name in figure.x_labels.items()}))
        for start, stop in figure.marked:
            cells = range(int(across(start) * columns), int(across(stop) * columns) + 1)
            xs = [(cell + 0.5) / columns for cell in cells]
            self.scatter(xs, [0.9999] * len(xs), marker="═", marker_style="#8b98ad")
        self._draw_series(figure, across)

    def _draw_series(self, figure: Figure, across: Callable[[float], float]) -> None:
        def scaled(xs: Sequence[float], ys: Sequence[float]) -> list[tuple[float, float]]:
            points = zip(map(across, xs), ys, strict=False)
            if figure.logarithmic:
                return [(x, math.log10(y)) for x, y in points if y > 0]
            return list(points)

        curves = [[scaled(s.xs, ys) for ys in (s.ys, s.lows, s.highs)] for s in figure.series]
        # On a log scale, a band's lower edge may lie any distance below its curve.
        fitted = (0, 2) if figure.logarithmic else (0, 1, 2)
        heights = [y for edges in curves for edge in fitted for _, y in edges[edge]]
        low, high = min(heights, default=0.0), max(heights, default=1.0)
        if figure.from_zero and not figure.logarithmic:
            low = min(low, 0.0)
        high = max(high, low + max(abs(low) * 0.01, 1e-3 if figure.logarithmic else 1e-9))
        rows, spare = self.size.height - 3, bool(figure.marked)  # the top row is the marks'
        low, high, ticks = fit_axis(low, high, max(rows - spare, 1))
        high += spare * (high - low) / max(rows - 1, 1)

        def upward(y: float) -> float:
            return min(0.999, max(0.001, (y - low) / (high - low)))

        labels = {upward(t): float(f"{10**t:.2g}") if figure.logarithmic else t for t in ticks}
        self.set_y_formatter(_Labels({y: _short(v) for y, v in labels.items() if heights}))
        self._bands = []
        for edges, series in zip(curves, figure.series, strict=True):
            curve, lows, highs = ([(x, upward(y)) for x, y in edge] for edge in edges)
            xs, ys = [x for x, _ in curve], [y for _, y in curve]
            if len(curve) == 1:
                self.scatter(xs, ys, marker="•", marker_style=series.colour)
            elif curve:
                self.plot(xs, ys, line_style=series.colour, hires_mode=HiResMode.BRAILLE)
            if lows and lows != highs:
                self._bands.append((lows, highs, Color.parse(series.colour)))

    def _render_plot(self) -> None:
        """The library fills no areas. A band tints each cell by the share that it covers."""
        super()._render_plot()
        if not self._bands:
            return
        canvas, background = self.query_one("#plot", Canvas), self.background_colors[1]
        columns, rows = canvas.size.width - 2, canvas.size.height - 2  # within the frame
        covers: dict[tuple[int, int], list[tuple[float, Color]]] = defaultdict(list)
        for lows, highs, colour in self._bands:
            spanned = np.arange(int(highs[0][0] * columns), int(highs[-1][0] * columns) + 1)
            bottoms, tops = (
                rows * np.interp((spanned + 0.5) / columns, *np.transpose(edge))
                for edge in (lows, highs)
            )
            for column, bottom, top in zip(spanned.tolist(), bottoms, tops, strict=True):
                for row in range(int(bottom), math.ceil(top)):
                    share = min(top, row + 1) - max(bottom, row)
                    covers[column + 1, rows - row].append((share, colour))
        for (x, y), bands in covers.items():
            # Where bands overlap, they are mixed and not added up, so that the lines stay legible.
            tint, total = background, 0.0
            for share, colour in bands:
                total += share
                tint = tint.blend(colour, share / total if total else 0)
            strength = _BAND_STRENGTH * max(share for share, _ in bands)
            character, style = canvas.get_pixel(x, y)
            canvas.set_pixel(x, y, character, f"{style} on {background.blend(tint, strength).hex6}")


def task_labels(centres: Sequence[float], columns: int) -> dict[float, str]:
    """Tasks' numbers: as many as have room."""
    stride = math.ceil(len(centres) * (len(str(len(centres))) + 1.2) / columns) or 1
    return {x: str(task) for task, x in enumerate(centres, 1) if (task - 1) % stride == 0}
