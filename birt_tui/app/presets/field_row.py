"""One setting in the form: its name, its control, its description and its problem.

The row draws all but the control itself, since every widget delays the first screen.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Checkbox, Input, Select

from birt_engine.config import Draft, PresetField, preset_fields
from birt_tui.app.themes import ERROR, MUTED, WARNING
from birt_tui.app.widgets.cells import BLANK, left, line, text, value_text, wrapped
from birt_tui.app.widgets.dialogs import TextField

_UNSET = "unset"
DESCRIBED_FROM = 66  # the row's width
_DESCRIPTION_COLUMN = 44
# Descriptions give the paper's symbol in brackets: a letter, perhaps with an index.
_SYMBOL = re.compile(r"\(([^\W\d_](?:_\w|\d)?)\)")


class TextControl(TextField):
    def __init__(self, field: PresetField, setting: Any) -> None:
        super().__init__(
            value_text(setting),
            placeholder=value_text(field.default) or _UNSET,
            restrict=r"[^\x00-\x1f\x7f-\x9f]*",
            compact=True,
        )

    def put(self, setting: Any) -> None:
        self.value = value_text(setting)

    def typed(self) -> str:
        return self.value


class ChoiceControl(Select[str], inherit_bindings=False):
    """Up and down are left to the form."""

    BINDINGS: ClassVar = [Binding("enter,space", "show_overlay", "Choose", show=False)]

    def __init__(self, field: PresetField, setting: Any) -> None:
        self._choices = ([""] if field.optional else []) + (field.choices or ["true", "false"])
        value = value_text(setting)
        super().__init__(self._listed(value), value=value, allow_blank=False, compact=True)

    def _listed(self, value: str) -> list[tuple[Any, str]]:
        """A faulty file's value is listed too, so that it can be seen."""
        return [(text(c or _UNSET), c) for c in dict.fromkeys([*self._choices, value])]

    def put(self, setting: Any) -> None:
        self.set_options(self._listed(value_text(setting)))
        self.value = value_text(setting)

    def typed(self) -> str:
        return str(self.value)


class FlagControl(Checkbox):
    BUTTON_INNER = "✓"

    def __init__(self, field: PresetField, setting: Any) -> None:
        super().__init__(value_text(setting is True), setting is True, compact=True)

    def put(self, setting: Any) -> None:
        self.value = setting is True
        self.label = self.typed()

    def on_checkbox_changed(self) -> None:
        self.label = self.typed()

    def typed(self) -> str:
        return value_text(self.value)


def control_for(field: PresetField, setting: Any) -> TextControl | ChoiceControl | FlagControl:
    if field.kind == "boolean" and not field.optional:
        return FlagControl(field, setting)
    is_choice = field.kind in ("boolean", "choice")
    return ChoiceControl(field, setting) if is_choice else TextControl(field, setting)


def described(field: PresetField) -> str:
    return field.description.replace("`", "")


@lru_cache(maxsize=256)
def _draw(key: str, is_changed: bool, problem: str | None, width: int) -> list[Content]:
    field = preset_fields()[key]
    sign, style = ("×", ERROR) if problem else ("●", WARNING) if is_changed else (" ", "")
    symbol = _SYMBOL.search(field.description)
    name = text(f"{sign} {key.rpartition('.')[2]}", style)
    lines = [line(name, text(f" {symbol[1]}" if symbol else "", MUTED))]
    if width >= DESCRIBED_FROM:
        about = wrapped(text(described(field), "$foreground 55%"), width - _DESCRIPTION_COLUMN - 1)
        lines = [
            line(left("" if y else lines[0], _DESCRIPTION_COLUMN), row)
            for y, row in enumerate(about)
        ]
    if problem:
        lines += [row.pad_left(2) for row in wrapped(text(problem, ERROR), width - 3)]
    return lines


class FieldRow(Widget):
    @dataclass
    class Edited(Message):
        pass

    def __init__(self, field: PresetField, draft: Draft) -> None:
        super().__init__()
        self.field, self._draft = field, draft
        self.control = control_for(field, draft.values[field.key])
        self.is_changed = False
        self.problem: str | None = None
        self._shown = self.control.typed()

    def compose(self) -> ComposeResult:
        yield self.control

    def _lines(self, width: int) -> list[Content]:
        return _draw(self.field.key, self.is_changed, self.problem, width)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def render_line(self, y: int) -> Strip:
        lines, style = self._lines(self.size.width), self.visual_style
        strip = Strip((lines[y] if y < len(lines) else BLANK).render_segments(style))
        return strip.crop_extend(0, self.size.width, style.rich_style)

    def load(self, draft: Draft) -> None:
        self._draft = draft
        if value_text(draft.values[self.field.key]) != self.control.typed():
            self.control.put(draft.values[self.field.key])
            self._shown = self.control.typed()

    def mark(self, is_changed: bool, problem: str | None) -> None:
        if (is_changed, problem) != (self.is_changed, self.problem):
            self.refresh(layout=problem != self.problem)
            self.is_changed, self.problem = is_changed, problem

    @on(events.Resize)
    def reveal(self) -> None:
        """A row has its place only once it is laid out, and a problem makes it taller."""
        if self.has_focus_within:
            self.scroll_visible(animate=False)

    @on(Input.Changed)
    @on(Select.Changed)
    @on(Checkbox.Changed)
    def _take_edit(self, event: Message) -> None:
        event.stop()
        if (typed := self.control.typed()) == self._shown:  # the form put it there
            return
        self._shown, saved = typed, self._draft.saved[self.field.key]
        is_as_saved = typed == value_text(saved)
        self._draft.set(self.field.key, saved if is_as_saved else self.field.read(typed))
        self.post_message(self.Edited())

    def on_click(self) -> None:
        if not self.has_focus_within:
            self.control.focus()
