"""Curves, drawn by textual-plot.

Everything is scaled to the unit square first: the library's own scaling fails on flat and on huge
data. A redraw holds the interpreter lock, which training needs, so live data is drawn sparingly.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from textual import events, on
from textual.geometry import Size
from textual.timer import Timer
from textual_plot import HiResMode, NumericAxisFormatter, PlotWidget

_CELLS_PER_SECOND = 1500  # a larger chart is redrawn less often
_LABEL_WIDTH = 7


class Series(NamedTuple):
    xs: Sequence[float]
    ys: Sequence[float]
    colour: str


@dataclass
class Figure:
    series: list[Series] = field(default_factory=list)
    x_limits: tuple[float, float] = (0, 1)
    x_labels: dict[float, str] = field(default_factory=dict)
    y_limits: tuple[float, float] | None = None
    marked: list[tuple[float, float]] = field(default_factory=list)  # stretches of the x axis
    logarithmic: bool = False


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
        scale = math.log10 if figure.logarithmic else float
        curves = [
            [
                (across(x), scale(y))
                for x, y in zip(series.xs, series.ys, strict=True)
                if y > 0 or not figure.logarithmic
            ]
            for series in figure.series
        ]
        heights = [y for curve in curves for _, y in curve] or [0.0, 1.0]
        low, high = figure.y_limits or (min(heights), max(heights))
        if not (figure.logarithmic or figure.y_limits):
            low = min(low, 0.0)
        high = max(high, low + max(abs(low) * 0.01, 1e-3 if figure.logarithmic else 1e-9))
        if figure.marked:  # the top row is theirs
            high += (high - low) / (self.size.height - 3.5)

        def upward(y: float) -> float:
            return 0.001 + 0.998 * (y - low) / (high - low)

        most = (self.size.height - 3) // 2 + 1
        decades = range(math.ceil(low), math.floor(high) + 1) if figure.logarithmic else range(0)
        ticks: Sequence[float] = round_ticks(low, high, most)
        if len(decades) > 1:
            ticks = decades[:: math.ceil(len(decades) / most)]
        labels = {upward(t): float(f"{10**t:.2g}") if figure.logarithmic else t for t in ticks}
        self.set_y_formatter(_Labels({y: _short(value) for y, value in labels.items()}))
        for curve, series in zip(curves, figure.series, strict=True):
            xs, ys = [x for x, _ in curve], [upward(y) for _, y in curve]
            if len(curve) == 1:
                self.scatter(xs, ys, marker="•", marker_style=series.colour)
            elif curve:
                self.plot(xs, ys, line_style=series.colour, hires_mode=HiResMode.BRAILLE)


def task_labels(centres: Sequence[float], columns: int) -> dict[float, str]:
    """Tasks' numbers: as many as have room."""
    stride = math.ceil(len(centres) * (len(str(len(centres))) + 1.2) / columns) or 1
    return {x: str(task) for task, x in enumerate(centres, 1) if (task - 1) % stride == 0}
