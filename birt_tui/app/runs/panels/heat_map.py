"""A matrix of percentages, coloured and with its numbers."""

from collections.abc import Sequence
from functools import cache

from textual.color import Gradient
from textual.content import Content
from textual.geometry import Size
from textual.style import Style

from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import line, right, text

LABEL_WIDTH = 4
_NARROWEST, _WIDEST = 3, 7
_TALL_CELL = Size(10, 3)
_SCALE = Gradient.from_colors("#1f2748", "#28508b", "#2a86a3", "#4ab5a5", "#a3e0b4")


@cache
def shade(percent: int) -> Style:
    colour = _SCALE.get_color(percent / 100)
    return Style(background=colour, foreground=colour.get_contrast_text(1.0))


def cell_size(tasks: int, room: Size) -> Size:
    """The largest cells that fit, or the smallest that hold a number."""
    width = (room.width - LABEL_WIDTH) // tasks
    if width >= _WIDEST and tasks * _TALL_CELL.height < room.height:
        return Size(min(width, _TALL_CELL.width), _TALL_CELL.height)
    return Size(max(_NARROWEST, min(width, _WIDEST)), 1)


def _aligned(digits: str, width: int) -> str:
    return (digits + " " * ((width - 3) // 2)).rjust(width)


def number(value: float, width: int) -> str:
    has_decimal = width >= 6 and abs(value) < 99.95
    return _aligned(f"{value:.1f}" if has_decimal else f"{round(value)}", width)


def heat_map(
    rows: Sequence[Sequence[float]],
    cell: Size,
    brightest: float = 100,
    margin: Sequence[Content] = (),
) -> list[Content]:
    """Rows and columns are tasks. `margin` ends the heading and then each row."""
    heading = "".join(_aligned(str(task + 1), cell.width) for task in range(len(rows)))
    lines = [line(text(" " * LABEL_WIDTH + heading, MUTED), *margin[:1])]
    for task, row in enumerate(rows, 1):
        shades = [shade(round(100 * value / brightest)) for value in row]
        blanks = (Content.styled(" " * cell.width, shade) for shade in shades)
        padding = [line(" " * LABEL_WIDTH, *blanks)] * (cell.height // 2)
        numbers = line(
            right(text(f"{task} ", MUTED), LABEL_WIDTH),
            *map(Content.styled, (number(value, cell.width) for value in row), shades),
            " " * cell.width * (len(rows) - len(row)),
            *margin[task : task + 1],
        )
        lines += [*padding, numbers, *padding]
    return lines
