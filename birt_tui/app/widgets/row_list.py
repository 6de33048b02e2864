"""A list with a cursor. Rows are drawn only when seen, so a thousand cost no more than ten."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.style import Style

from birt_tui.app.widgets.sheet import Lines

Row = TypeVar("Row")


class RowList(Lines, Generic[Row], can_focus=True):
    COMPONENT_CLASSES: ClassVar = {"row-list--cursor"}
    BINDINGS: ClassVar = [
        Binding("up,k", "move(-1)", "Up", show=False),
        Binding("down,j", "move(1)", "Down", show=False),
        Binding("pageup", "turn(-1)", "Page up", show=False),
        Binding("pagedown", "turn(1)", "Page down", show=False),
        Binding("home", "move(-1000000)", "First", show=False),
        Binding("end", "move(1000000)", "Last", show=False),
        Binding("enter", "choose", "Open", show=False),
    ]
    CLICKS_TO_CHOOSE = 2

    @dataclass
    class Moved(Message):
        pass

    @dataclass
    class Chosen(Message):
        pass

    def __init__(self, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self.rows: Sequence[Row] = []
        self.cursor = 0

    def draw_row(self, row: Row, width: int) -> Content:
        raise NotImplementedError

    @property
    def current(self) -> Row | None:
        return self.rows[self.cursor] if self.rows else None

    def set_rows(self, rows: Sequence[Row], cursor: int | None = None) -> None:
        self.rows = rows
        self.virtual_size = Size(0, len(rows))
        self.move_to(self.cursor if cursor is None else cursor)

    def move_to(self, index: int) -> None:
        index = max(0, min(index, len(self.rows) - 1))
        if index != self.cursor:
            self.cursor = index
            self._reveal_cursor()
            self.post_message(self.Moved())
        self.refresh()

    def on_resize(self) -> None:
        self._reveal_cursor()

    def _reveal_cursor(self) -> None:
        self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False, immediate=True)

    def line_at(self, index: int) -> Content:
        if index >= len(self.rows):
            return Content("")
        row = self.draw_row(self.rows[index], self.scrollable_content_region.width - 1)
        return Content("▌" if index == self.cursor else " ").stylize("$primary") + row

    def style_at(self, index: int) -> Style:
        is_current = index == self.cursor
        return self.get_visual_style("row-list--cursor") if is_current else self.visual_style

    def action_move(self, rows: int) -> None:
        self.move_to(self.cursor + rows)

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * self.size.height)

    def action_choose(self) -> None:
        if self.rows:
            self.post_message(self.Chosen())

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (index := offset.y + self.scroll_offset.y) < len(self.rows):
            self.move_to(index)
            if event.chain == self.CLICKS_TO_CHOOSE:
                self.action_choose()
