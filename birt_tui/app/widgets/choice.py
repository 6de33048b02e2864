"""A dialog that picks one of many names. Typing narrows them, and may give a new one."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from birt_engine import InputError
from birt_engine.models import checked_name
from birt_tui.app.themes import MUTED, WARNING
from birt_tui.app.widgets.cells import spread, text
from birt_tui.app.widgets.dialogs import TextField, frame, labelled
from birt_tui.app.widgets.row_list import RowList

Option = tuple[str, str, str]  # the value that is given, its label, and a remark
NEW_CLASS = "a new class"


class ChoiceList(RowList[Option], can_focus=False):
    CLICKS_TO_CHOOSE = 1

    def draw_row(self, row: Option, width: int) -> Content:
        _, label, remark = row
        return spread(label, text(remark, WARNING), width)


class Choice(ModalScreen[str | None]):
    """`labels` are by the value that is given."""

    BINDINGS: ClassVar = [
        Binding("escape", "dismiss(None)", "Cancel"),
        Binding("up", "move(-1)", show=False),
        Binding("down,tab", "move(1)", show=False, priority=True),
    ]

    def __init__(self, title: str, hint: str, labels: Mapping[str, str]) -> None:
        super().__init__()
        self._question, self._hint, self._labels = title, hint, labels
        self._list = ChoiceList()

    def compose(self) -> ComposeResult:
        with frame(self._question, "↑ ↓ pick · enter chooses · esc"):
            yield Static(text(self._hint, MUTED))
            yield labelled("Find", TextField(compact=True))
            yield Static(classes="problem")
            yield self._list

    def options(self, typed: str) -> list[Option]:
        """An InputError is shown in their place."""
        word = typed.strip().casefold()
        found = [(v, label, "") for v, label in self._labels.items() if word in label.casefold()]
        return sorted(found, key=lambda option: option[0].casefold() != word)

    def on_mount(self) -> None:
        self._narrow()

    @on(Input.Changed)
    def _narrow(self) -> None:
        try:
            options, problem = self.options(self.query_one(Input).value), ""
        except InputError as error:
            options, problem = [], error.message
        self._list.set_rows(options, 0)
        self.query_one(".problem", Static).update(text(problem))

    def action_move(self, rows: int) -> None:
        self._list.action_move(rows)

    @on(Input.Submitted)
    @on(RowList.Chosen)
    def _take(self) -> None:
        if option := self._list.current:
            self.dismiss(option[0])


class ClassChoice(Choice):
    """One of these classes, or a new one."""

    def __init__(self, title: str, classes: Sequence[str]) -> None:
        hint = "Part of a class's name, or a new name."
        super().__init__(title, hint, dict(zip(classes, classes, strict=True)))

    def options(self, typed: str) -> list[Option]:
        options = super().options(typed)
        if typed.strip() and (name := checked_name(typed)) not in self._labels:
            options.append((name, name, NEW_CLASS))
        return options
