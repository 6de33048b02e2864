"""The rows of the models' tables: one text that takes the room, and figures to its right."""

from collections.abc import Mapping, Sequence

from textual.content import Content

from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import Piece, left, line, right

Columns = Mapping[str, int]  # each figure's width, by its title


def table_row(start: Piece, figures: Sequence[Piece], columns: Columns, width: int) -> Content:
    cells = (right(figure, room) for figure, room in zip(figures, columns.values(), strict=True))
    return line(left(start, width - sum(columns.values()) - 1), *cells, " ")


def table_heading(start: str, columns: Columns, width: int) -> Content:
    return table_row(start, list(columns), columns, width).stylize(f"bold {MUTED}")
