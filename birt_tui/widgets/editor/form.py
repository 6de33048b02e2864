"""The form, made from the schema. A section's rows are made when it is first opened."""

from collections.abc import Mapping
from itertools import groupby
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalGroup, VerticalScroll
from textual.content import Content
from textual.widget import Widget

from birt_engine.preset.editing import Draft
from birt_engine.preset.fields import PresetField, preset_fields
from birt_tui.widgets.cells import ERROR, HEADING, MUTED, WARNING, left, line, text
from birt_tui.widgets.editor.field_row import FieldRow

_OPEN_AT_FIRST = 2
_TITLE_WIDTH = 26


class SectionHeader(Widget, can_focus=True):
    BINDINGS: ClassVar = [Binding("enter,space", "fold", "Open or close", show=False)]

    def __init__(self, section: "FormSection") -> None:
        super().__init__()
        self.section = section
        self.counts = (0, 0)  # changes and problems

    def render(self) -> Content:
        (changes, problems), section = self.counts, self.section
        title = line(
            text(f"{'▼' if section.is_open else '▶'} {section.title}", HEADING),
            text(f" ●{changes}" * bool(changes), WARNING),
            text(f" ×{problems}" * bool(problems), ERROR),
        )
        about = text(section.fields[0].section_description, MUTED)
        if _TITLE_WIDTH + about.cell_length > self.size.width:
            return title
        return line(left(title, max(_TITLE_WIDTH, title.cell_length + 1)), about)

    async def action_fold(self) -> None:
        await self.section.set_open(not self.section.is_open)

    async def on_click(self) -> None:
        await self.action_fold()


class FormSection(VerticalGroup):
    def __init__(self, fields: list[PresetField], form: "PresetForm", is_open: bool) -> None:
        super().__init__()
        self.fields, self._form, self.is_open = fields, form, is_open
        self.title = fields[0].section or "run"
        self.header = SectionHeader(self)
        self.rows: dict[str, FieldRow] = {}

    def compose(self) -> ComposeResult:
        yield self.header
        if self.is_open:
            yield from self._make_rows()

    def _make_rows(self) -> list[FieldRow]:
        self.rows = {field.key: FieldRow(field, self._form.draft) for field in self.fields}
        return list(self.rows.values())

    async def set_open(self, is_open: bool) -> None:
        self.is_open = is_open
        if is_open and not self.rows:
            await self.mount_all(self._make_rows())
            self.mark()
        for row in self.rows.values():
            row.display = is_open
        self.header.refresh()

    def mark(self) -> None:
        changes, problems = self._form.draft.changes, self._form.problems
        keys = {field.key for field in self.fields}
        counts = len(keys & changes.keys()), len(keys & problems.keys())
        if counts != self.header.counts:
            self.header.counts = counts
            self.header.refresh()
        for key, row in self.rows.items():
            row.mark(key in changes, problems.get(key))


class PresetForm(VerticalScroll, can_focus=False, inherit_bindings=False):
    BINDINGS: ClassVar = [
        Binding("up", "step(-1)", "Previous field", show=False),
        Binding("down", "step(1)", "Next field", show=False),
        Binding("pageup", "step(-10)", "Ten fields up", show=False),
        Binding("pagedown", "step(10)", "Ten fields down", show=False),
    ]

    def __init__(self, draft: Draft) -> None:
        super().__init__()
        self.draft = draft
        self.problems: Mapping[str, str] = {}
        groups = groupby(preset_fields().values(), key=lambda field: field.section)
        self.sections = [
            FormSection(list(fields), self, is_open=index < _OPEN_AT_FIRST)
            for index, (_, fields) in enumerate(groups)
        ]

    def compose(self) -> ComposeResult:
        yield from self.sections

    def load(self, draft: Draft) -> None:
        self.draft = draft
        for section in self.sections:
            for row in section.rows.values():
                row.load(draft)

    def mark(self, problems: Mapping[str, str]) -> None:
        self.problems = problems
        for section in self.sections:
            section.mark()

    async def go_to(self, key: str) -> None:
        section = next(s for s in self.sections if preset_fields()[key] in s.fields)
        await section.set_open(True)
        row = section.rows[key]
        self.screen.set_focus(row.control, scroll_visible=False)
        self.refresh(layout=True)
        self.call_after_refresh(self.scroll_to_center, row, animate=False)

    def action_step(self, steps: int) -> None:
        stops: list[Widget] = []
        for section in self.sections:
            stops += [section.header, *(r.control for r in section.rows.values() if r.display)]
        if (focused := self.screen.focused) in stops:
            stop = stops[max(0, min(stops.index(focused) + steps, len(stops) - 1))]
            self.screen.set_focus(stop, scroll_visible=False)
            is_header = isinstance(stop, SectionHeader)
            whole = stop if is_header else stop.query_ancestor(FieldRow)
            self.scroll_to_widget(whole, animate=False)

    def on_input_submitted(self) -> None:
        self.action_step(1)
