"""A model's classes, each with its photos and its accuracy."""

from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content

from birt_engine import RunSummary
from birt_engine.runs import events as ev
from birt_tui.app.models.columns import table_heading, table_row
from birt_tui.app.models.staged_edits import StagedEdits
from birt_tui.app.models.state import ManageTab, ModelState
from birt_tui.app.themes import MUTED, WARNING
from birt_tui.app.widgets.cells import Piece, accuracy_colour, bar, left, line, text, widest
from birt_tui.app.widgets.row_list import RowList
from birt_tui.app.widgets.sheet import Sheet

_COLUMNS = {"Accuracy": 9, "Scored": 8, "Photos": 8}
_NARROWEST_NAME, _SHORTEST_BAR = 12, 8


class ClassRow(NamedTuple):
    name: str
    photos: int
    scored: int
    accuracy: float | None


def draw_class_heading(width: int) -> Content:
    return table_heading("Class", _COLUMNS, width)


def draw_class(row: ClassRow, label: Piece, name_width: int, width: int) -> Content:
    room, accuracy = width - sum(_COLUMNS.values()) - 1, row.accuracy
    counts = text(f"{row.scored:,}", MUTED), f"{row.photos:,}"
    if accuracy is None:
        return table_row(label, ["–", *counts], _COLUMNS, width)
    name_width = min(max(name_width, _NARROWEST_NAME), room - _SHORTEST_BAR - 1)
    gauge = bar(accuracy / 100, room - name_width - 1, accuracy_colour(accuracy / 100))
    start = line(left(label, name_width), " ", gauge)
    return table_row(start, [text(f"{accuracy:.1f}%", "bold"), *counts], _COLUMNS, width)


def edited_name(name: str, after: str | None, when_gone: str) -> Content:
    """A class's or a photo's label, with what the staged edits make of it."""
    if after == name:
        return text(name)
    change = f" → {after}" if after else f" {when_gone}"
    return line(text(name, f"strike {MUTED}"), text(change, WARNING))


class ClassTable(RowList[ClassRow]):
    DEFAULT_CSS = "ClassTable { scrollbar-gutter: stable; }"  # as its heading expects
    BINDINGS: ClassVar = [
        Binding("n", "screen.rename", "Rename", tooltip="Give the class another name"),
        Binding("m", "screen.merge", "Merge", tooltip="Merge the class into another"),
        Binding("x,delete", "screen.remove", "Remove", tooltip="Remove the class and its photos"),
    ]

    def __init__(self, edits: StagedEdits) -> None:
        super().__init__()
        self._edits, self.name_width = edits, 0

    def label(self, name: str) -> Content:
        return edited_name(name, self._edits.class_after(name), "removed")

    def draw_row(self, row: ClassRow, width: int) -> Content:
        return draw_class(row, self.label(row.name), self.name_width, width)


class ClassesTab(ManageTab):
    def compose(self) -> ComposeResult:
        with Vertical(classes="pane") as pane:
            pane.border_subtitle = "enter shows its photos"
            yield Sheet(classes="line")
            yield ClassTable(self.edits)

    @property
    def current(self) -> ClassRow | None:
        return self.query_one(ClassTable).current

    def draw(self, state: ModelState, earlier: ModelState | None) -> None:
        self.query_one(ClassTable).set_rows(class_rows(state.prepared, state.in_use.summary))
        self.query_one(Sheet).show(lambda size: [line(" ", draw_class_heading(size.width - 2))])

    def show_edits(self) -> None:
        table = self.query_one(ClassTable)
        table.name_width = widest(table.label(row.name).plain for row in table.rows)
        table.refresh()


def class_rows(prepared: ev.Prepared, summary: RunSummary) -> list[ClassRow]:
    counts = zip(
        prepared.class_names, prepared.train_counts, prepared.evaluation_counts, strict=True
    )
    return [
        ClassRow(name, own, scored, summary.class_accuracy.get(name))
        for name, own, scored in counts
    ]
