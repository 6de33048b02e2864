"""A matrix of percentages, coloured and with its numbers."""

from collections.abc import Sequence
from functools import cache

from textual.color import Gradient
from textual.content import Content
from textual.style import Style

from birt_tui.widgets.cells import BLANK, MUTED, line, right, text

LABEL_WIDTH = 4
_CELL_WIDTHS = (7, 6, 5, 4, 3)
_VIRIDIS = Gradient.from_colors("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")


@cache
def _shade(percent: int) -> Style:
    colour = _VIRIDIS.get_color(percent / 100)
    return Style(background=colour, foreground=colour.get_contrast_text(1.0))


def cell_width(columns: int, width: int) -> int:
    """The widest cells that fit, or the narrowest that hold a number."""
    return next((w for w in _CELL_WIDTHS if LABEL_WIDTH + columns * w <= width), _CELL_WIDTHS[-1])


def _aligned(digits: str, width: int) -> str:
    return (f"{digits} " if width >= 5 else digits).rjust(width)


def number(value: float, width: int) -> str:
    digits = f"{value:.1f}" if width >= 6 and abs(value) < 99.95 else f"{round(value)}"
    return _aligned(digits, width)


def heat_map(rows: Sequence[Sequence[float]], width: int, brightest: float = 100) -> list[Content]:
    """Rows and columns are tasks, and `width` is a cell's."""
    columns, scale = len(rows), 100 / brightest
    heading = "".join(_aligned(str(task + 1), width) for task in range(columns))
    lines = [text(" " * LABEL_WIDTH + heading, MUTED)]
    for task, row in enumerate(rows):
        cells = BLANK.join(Content.styled(number(v, width), _shade(round(scale * v))) for v in row)
        label = right(text(f"{task + 1} ", MUTED), LABEL_WIDTH)
        lines.append(line(label, cells, " " * width * (columns - len(row))))
    return lines
