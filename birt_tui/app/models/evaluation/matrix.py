"""The confusion matrix: a window of counts that follows a cursor, beside a map of the whole."""

import math
from collections.abc import Iterator
from functools import cache
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.color import Color, Gradient
from textual.content import Content
from textual.geometry import Size
from textual.style import Style

from birt_engine.runs import Assessment
from birt_tui.app.models.evaluation.tab import ModelTab
from birt_tui.app.themes import FAINT, HEADING, MUTED
from birt_tui.app.widgets.cells import beside, left, line, right, text, widest, wrapped
from birt_tui.app.widgets.sheet import Sheet

_RIGHT = Gradient.from_colors("#1f2748", "#2a86a3", "#4ab5a5")
_WRONG = Gradient.from_colors("#5c3038", "#d1493f", "#ffd27a")
_GROUND, _WINDOW, _CURSOR = map(Color.parse, ("#1b212b", "#3a465a", "#ffffff"))
_WIDEST_CELL = 6
_LEGEND = "Rows are true classes, and columns answers. Brighter is more of the row."


@cache
def _colour(percent: int, is_right: bool) -> Color:
    """Small shares of mistakes matter too, so their scale rises faster."""
    return (
        _RIGHT.get_color(percent / 100) if is_right else _WRONG.get_color(math.sqrt(percent / 100))
    )


def _window(start: int, cursor: int, length: int, total: int) -> range:
    """It stays until the cursor leaves it, and then has that in its middle."""
    start = start if start <= cursor < start + length else cursor - length // 2
    start = max(0, min(start, total - length))
    return range(start, min(total, start + length))


class Matrix:
    def __init__(self, assessment: Assessment) -> None:
        self.names = names = assessment.class_names
        place = {name: index for index, name in enumerate(names)}
        confusion = assessment.confusion
        self.counts = {
            (place[t], place[p]): n for t, row in confusion.items() for p, n in row.items()
        }
        self.totals = [sum(confusion.get(name, {}).values()) for name in names]
        self.mistakes = [
            (place[each.truth], place[each.predicted]) for each in assessment.confusions
        ]
        self.cursor = self.mistakes[0] if self.mistakes else (0, 0)
        self._rows = self._columns = range(0)

    def _colour(self, row: int, column: int) -> Color:
        return _colour(round(100 * self.counts[row, column] / self.totals[row]), row == column)

    def draw(self, size: Size) -> list[Content]:
        classes, headings, labels = len(self.names), self.names, self.names
        if widest(self.names) >= _WIDEST_CELL:  # too long to head a column, so numbers stand in
            headings = [str(number + 1).rjust(len(str(classes))) for number in range(classes)]
            labels = [f"{number} {name}" for number, name in zip(headings, self.names, strict=True)]
        cell = 1 + max(2, widest(headings), len(str(max(self.counts.values()))))
        label = min(widest(labels) + 1, size.width // 3)
        height, room, side = size.height - 1, size.width - label, 0
        if classes > height or classes * cell > room:
            side = min(classes, 2 * height, size.width // 4) // 2 * 2
            room -= side + 2
        cell = max(cell, min(_WIDEST_CELL, room // classes))
        row, column = self.cursor
        self._rows = _window(self._rows.start, row, height, classes)
        self._columns = _window(self._columns.start, column, room // cell, classes)
        numbers = (
            right(text(headings[c], HEADING if c == column else MUTED), cell) for c in self._columns
        )
        lines = [line(" " * label, *numbers)]
        for r in self._rows:
            name = text(labels[r], HEADING if r == row else "")
            lines.append(
                line(left(name, label - 1), " ", *(self._cell(r, c, cell) for c in self._columns))
            )
        return beside(lines, [text("all", MUTED), *self._map(side)], gap=2) if side else lines

    def _cell(self, row: int, column: int, width: int) -> Content:
        count = self.counts.get((row, column))
        figure = f"{count or '·':>{width}}"
        if (row, column) == self.cursor:
            return text(figure, "bold reverse")
        if count is None:
            return text(figure, FAINT)
        colour = self._colour(row, column)
        return Content.styled(figure, Style(colour, colour.get_contrast_text(1.0)))

    def _map(self, side: int) -> Iterator[Content]:
        """A pixel stands for several cells, and shows the worst mistake among them."""

        def pixel(cell: tuple[int, int]) -> tuple[int, int]:
            return cell[0] * side // len(self.names), cell[1] * side // len(self.names)

        def weight(cell: tuple[int, int]) -> tuple[bool, float]:
            return cell[0] != cell[1], self.counts[cell] / self.totals[cell[0]]

        colours = {pixel((r, c)): _WINDOW for r in self._rows for c in self._columns}
        colours |= {pixel(cell): self._colour(*cell) for cell in sorted(self.counts, key=weight)}
        colours[pixel(self.cursor)] = _CURSOR
        for y in range(0, side, 2):
            halves = (
                (colours.get((y, x), _GROUND), colours.get((y + 1, x), _GROUND))
                for x in range(side)
            )
            yield line(*(Content.styled("▄", Style(upper, lower)) for upper, lower in halves))

    def describe(self, size: Size) -> list[Content]:
        row, column = self.cursor
        count = text(f"{self.counts.get(self.cursor, 0):,} of {self.totals[row]:,}", "bold")
        count = line(count, text(" images of ", MUTED))
        answer = " were right" if row == column else " were taken for "
        other = "" if row == column else self.names[column]
        words = line(count, self.names[row], text(answer, MUTED), other)
        lines = wrapped(words, size.width)
        return lines if len(lines) > 1 else [*lines, text(_LEGEND, MUTED)]


class MatrixTab(ModelTab, can_focus=True):
    BINDINGS: ClassVar = [
        Binding("n", "mistake(1)", "Next mistake", tooltip="Go to the next commonest mistake"),
        Binding("N", "mistake(-1)", "Previous mistake", show=False, tooltip="Go back one"),
        Binding("enter", "open", "Images", tooltip="Show this cell's misjudged images"),
        Binding("up", "move(-1, 0)", show=False),
        Binding("down", "move(1, 0)", show=False),
        Binding("left", "move(0, -1)", show=False),
        Binding("right", "move(0, 1)", show=False),
        Binding("pageup", "move(-10, -10)", show=False),
        Binding("pagedown", "move(10, 10)", show=False),
    ]
    matrix: Matrix | None = None

    def compose(self) -> ComposeResult:
        yield Sheet(id="counts")
        yield Sheet(id="cell")

    def take_focus(self) -> None:
        self.screen.set_focus(self)

    def draw(self, assessment: Assessment) -> None:
        self.matrix = Matrix(assessment)
        self._go(self.matrix, self.matrix.cursor)

    def _go(self, matrix: Matrix, cursor: tuple[int, int]) -> None:
        matrix.cursor = cursor
        self.query_one("#counts", Sheet).show(matrix.draw)
        self.query_one("#cell", Sheet).show_fitted(matrix.describe)

    def action_move(self, down: int, across: int) -> None:
        if matrix := self.matrix:
            (row, column), last = matrix.cursor, len(matrix.names) - 1
            self._go(matrix, (max(0, min(row + down, last)), max(0, min(column + across, last))))

    def action_mistake(self, step: int) -> None:
        if (matrix := self.matrix) and (mistakes := matrix.mistakes):
            place = mistakes.index(matrix.cursor) + step if matrix.cursor in mistakes else 0
            self._go(matrix, mistakes[place % len(mistakes)])

    def action_open(self) -> None:
        if matrix := self.matrix:
            self.post_message(self.MistakesRequested(*(matrix.names[n] for n in matrix.cursor)))
