"""One setting in the form: its name, its control, its description and its problem."""

import re
from dataclasses import dataclass

from textual import on
from textual.app import ComposeResult
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Checkbox, Input, Select, Static

from birt_engine.preset.editing import Draft
from birt_engine.preset.fields import PresetField
from birt_tui.widgets.cells import ERROR, MUTED, WARNING, line, text
from birt_tui.widgets.editor.controls import control_for, spelled

# Descriptions give the paper's symbol in brackets: a letter, perhaps with an index.
_SYMBOL = re.compile(r"\(([^\W\d_](?:_\w|\d)?)\)")


def described(field: PresetField) -> str:
    return field.description.replace("`", "")


class FieldRow(Widget):
    @dataclass
    class Edited(Message):
        pass

    def __init__(self, field: PresetField, draft: Draft) -> None:
        super().__init__()
        self.field, self._draft = field, draft
        self.control = control_for(field, draft.values[field.key])
        self._shown = self.control.typed()
        self._state: tuple[bool, str | None] = (False, None)
        self._label = Static(classes="label")
        self._problem: Static | None = None
        self._write_label()

    def compose(self) -> ComposeResult:
        yield self._label
        yield self.control
        yield Static(text(described(self.field)), classes="description")

    def load(self, draft: Draft) -> None:
        self._draft = draft
        self.control.put(draft.values[self.field.key])
        self._shown = self.control.typed()

    def mark(self, is_changed: bool, problem: str | None) -> None:
        if (is_changed, problem) == self._state:
            return
        self._state = is_changed, problem
        self._write_label()
        if problem and self._problem is None:
            self._problem = Static(classes="problem")
            self.mount(self._problem)
        if self._problem:
            self._problem.update(text(problem or ""))
            self._problem.display = bool(problem)
        if problem and self.has_focus_within:
            self.call_after_refresh(self.scroll_visible, animate=False)

    def _write_label(self) -> None:
        is_changed, problem = self._state
        sign, style = ("×", ERROR) if problem else ("●", WARNING) if is_changed else (" ", "")
        symbol = _SYMBOL.search(self.field.description)
        name = text(f"{sign} {self.field.key.rpartition('.')[2]}", style)
        self._label.update(line(name, text(f" {symbol[1]}" if symbol else "", MUTED)), layout=False)

    @on(Input.Changed)
    @on(Select.Changed)
    @on(Checkbox.Changed)
    def _take_edit(self, event: Message) -> None:
        event.stop()
        if (typed := self.control.typed()) == self._shown:  # the form put it there
            return
        self._shown, saved = typed, self._draft.saved[self.field.key]
        is_as_saved = typed == spelled(saved)
        self._draft.set(self.field.key, saved if is_as_saved else self.field.read(typed))
        self.post_message(self.Edited())

    def on_click(self) -> None:
        if not self.has_focus_within:
            self.control.focus()
