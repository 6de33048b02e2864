"""Choosing the history's columns."""

from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.screen import ModalScreen

from birt_engine.config import preset_fields
from birt_tui.app.runs.history.columns import COLUMNS, column_titled
from birt_tui.app.runs.history.table import RunTable
from birt_tui.app.themes import MUTED, WARNING
from birt_tui.app.widgets.cells import line, spread, text, value_text
from birt_tui.app.widgets.dialogs import frame
from birt_tui.app.widgets.row_list import RowList


class ColumnList(RowList[str]):
    CLICKS_TO_CHOOSE = 1
    BINDINGS: ClassVar = [Binding("space", "choose", show=False)]

    def __init__(self, table: RunTable) -> None:
        super().__init__()
        self._table = table
        self._varying = {
            key
            for key in preset_fields().keys() - {"name", "seed", "method"}
            if len({value_text(entry.settings.get(key)) for entry in table.entries[:200]}) > 1
        }

    def on_mount(self) -> None:
        """Results first, and then the settings in which the runs differ."""
        keys = [key for key in preset_fields() if "." in key]
        self.set_rows([*COLUMNS, *sorted(keys, key=lambda key: key not in self._varying)])

    def draw_row(self, row: str, width: int) -> Content:
        is_chosen = row in self._table.titles
        remark = text("differs" * (row in self._varying), MUTED)
        if is_chosen and column_titled(row) not in self._table.widths():
            remark = text("no room", WARNING)
        box = text("✓ ", "$text-success") if is_chosen else text("· ", MUTED)
        return spread(line(box, row), remark, width - 1)


class ColumnChoice(ModalScreen[None]):
    """The table behind it follows each choice."""

    BINDINGS: ClassVar = [
        Binding("escape,v", "dismiss", "Close"),
        Binding("a", "automatic", "Automatic"),
    ]

    def __init__(self, table: RunTable) -> None:
        super().__init__()
        self._table, self._list = table, ColumnList(table)

    def compose(self) -> ComposeResult:
        with frame("Columns", "space shows or hides · a automatic · esc"):
            yield self._list

    @on(RowList.Chosen)
    def _toggle(self) -> None:
        titles = set(self._table.titles) ^ {self._list.current}
        self._choose([title for title in self._list.rows if title in titles] or ["Status"])

    def action_automatic(self) -> None:
        self._choose([])

    def _choose(self, titles: list[str]) -> None:
        self._table.choose_columns(titles)
        self._list.refresh()
