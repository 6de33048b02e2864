"""The form, made from the schema. A section's rows are made when it is first opened."""

from collections.abc import Mapping
from functools import partial
from itertools import groupby
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widget import Widget

from birt_engine.config import Draft, PresetField, find_fields, idle_keys, preset_fields
from birt_tui.app.presets.field_row import DESCRIBED_FROM, FieldRow, described
from birt_tui.app.themes import ERROR, HEADING, MUTED, WARNING
from birt_tui.app.widgets.cells import left, line, text

_OPEN_AT_FIRST = 2
_TITLE_WIDTH = 23


class Section(Widget, can_focus=True):
    """A section's heading. Its rows follow it in the form."""

    BINDINGS: ClassVar = [Binding("enter,space", "fold", "Open or close", show=False)]

    def __init__(self, fields: list[PresetField], form: "PresetForm", is_open: bool) -> None:
        super().__init__()
        self.fields, self._form, self.is_open = fields, form, is_open
        self.rows = self._make_rows() if is_open else {}
        self._counts = (0, 0)  # changes and problems

    def _make_rows(self) -> dict[str, FieldRow]:
        return {field.key: FieldRow(field, self._form.draft) for field in self.fields}

    def render(self) -> Content:
        changes, problems = self._counts
        title = line(
            text(f"{'▼' if self.is_open else '▶'} {self.fields[0].section or 'run'}", HEADING),
            text(f" ●{changes}" if changes else "", WARNING),
            text(f" ×{problems}" if problems else "", ERROR),
        )
        if self.size.width < DESCRIBED_FROM:
            return title
        title = left(title, max(_TITLE_WIDTH, title.cell_length + 1))
        return left(line(title, text(self.fields[0].section_description, MUTED)), self.size.width)

    async def set_open(self, is_open: bool) -> None:
        self.is_open = is_open
        if is_open and not self.rows:
            self.rows = self._make_rows()
            await self._form.mount_all(self.rows.values(), after=self)
            self.mark(self._form.draft.changes)
        self.update_visibility()
        self.refresh()

    def update_visibility(self) -> None:
        hidden = self._form.hidden
        self.display = any(field.key not in hidden for field in self.fields)
        for key, row in self.rows.items():
            row.display = self.is_open and key not in hidden

    def mark(self, changes: Mapping[str, object]) -> None:
        keys, problems = {field.key for field in self.fields}, self._form.problems
        if (counts := (len(keys & changes.keys()), len(keys & problems.keys()))) != self._counts:
            self._counts = counts
            self.refresh()
        for key, row in self.rows.items():
            if not row.has_focus_within:  # its value may follow another setting
                row.load(self._form.draft)
            row.mark(key in changes, problems.get(key))

    async def action_fold(self) -> None:
        await self.set_open(not self.is_open)
        if self.is_open:
            self._form.call_after_refresh(self._form.scroll_to_center, self, animate=False)

    async def on_click(self) -> None:
        await self.action_fold()


class PresetForm(VerticalScroll, can_focus=False, inherit_bindings=False):
    BINDINGS: ClassVar = [
        Binding("up", "step(-1)", "Previous field", show=False),
        Binding("down", "step(1)", "Next field", show=False),
        Binding("pageup", "step(-10)", "Ten fields up", show=False),
        Binding("pagedown", "step(10)", "Ten fields down", show=False),
    ]

    def __init__(self, draft: Draft) -> None:
        super().__init__(classes="pane")
        self.draft = draft
        self.problems: Mapping[str, str] = {}
        self.shows_all = False
        self.idle = self.hidden = idle_keys(draft.values)
        self._sought: set[str] = set()
        groups = groupby(preset_fields().values(), key=lambda field: field.section)
        self.sections = [
            Section(list(fields), self, is_open=index < _OPEN_AT_FIRST)
            for index, (_, fields) in enumerate(groups)
        ]

    def compose(self) -> ComposeResult:
        for section in self.sections:
            section.update_visibility()
            yield section
            yield from section.rows.values()

    def load(self, draft: Draft) -> None:
        self.draft, self._sought = draft, set()
        for row in self.query_children(FieldRow):
            row.load(draft)

    def mark(self, problems: Mapping[str, str]) -> None:
        self.problems, changes = problems, self.draft.changes
        for section in self.sections:
            section.mark(changes)
        self._sought |= changes.keys() | problems.keys()
        self.update_visibility()

    def update_visibility(self) -> None:
        """A field with no effect is hidden, unless it has been changed, faulty or looked for."""
        self.idle = idle_keys(self.draft.values)
        hidden = set() if self.shows_all else self.idle - self._sought
        if hidden != self.hidden:
            self.hidden = hidden
            for section in self.sections:
                section.update_visibility()
        subtitle = f"{len(hidden)} hidden, with no effect" if hidden else "every setting"
        if self.border_subtitle != subtitle:
            self.border_subtitle = subtitle

    async def go_to(self, key: str) -> None:
        self._sought.add(key)
        self.update_visibility()
        section = next(s for s in self.sections if preset_fields()[key] in s.fields)
        await section.set_open(True)
        row = section.rows[key]
        self.screen.set_focus(row.control, scroll_visible=False)
        row.reveal()

    def action_step(self, steps: int) -> None:
        stops = list(self.displayed_children)
        index = next((n for n, stop in enumerate(stops) if stop.has_focus_within), 0)
        stop = stops[max(0, min(index + steps, len(stops) - 1))]
        target = stop.control if isinstance(stop, FieldRow) else stop
        self.screen.set_focus(target, scroll_visible=False)
        self.scroll_to_widget(stop, animate=False, immediate=True)

    def on_input_submitted(self) -> None:
        self.action_step(1)


class SettingFinder(Provider):
    async def discover(self) -> Hits:
        go_to = self.screen.query_one(PresetForm).go_to
        for key, field in preset_fields().items():
            yield DiscoveryHit(key, partial(go_to, key), help=described(field))

    async def search(self, query: str) -> Hits:
        go_to = self.screen.query_one(PresetForm).go_to
        for rank, key in enumerate(find_fields(query), 1):
            yield Hit(1 / rank, key, partial(go_to, key), help=described(preset_fields()[key]))
