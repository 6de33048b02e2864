"""Choosing a preset, editing it and starting it."""

from functools import partial
from typing import ClassVar

from textual import events, on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.command import CommandPalette
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Button

from birt_engine import InputError
from birt_engine.common import PresetError
from birt_engine.config import Draft, PresetField, PresetFile, free_name, list_presets, read_header
from birt_tui.app.base_screen import MainScreen
from birt_tui.app.presets.explanations import draw_field_help
from birt_tui.app.presets.field_row import FieldRow
from birt_tui.app.presets.form import PresetForm, Section, SettingFinder
from birt_tui.app.presets.plan_pane import PlanPane
from birt_tui.app.themes import MUTED, WARNING
from birt_tui.app.widgets.cells import joined, left, paragraphs, spread, text
from birt_tui.app.widgets.dialogs import Prompt, Question
from birt_tui.app.widgets.row_list import RowList
from birt_tui.app.widgets.sheet import Sheet

_FIRST_PRESET = "digits"
_WELCOME = "Enter opens a preset. Then ctrl+r starts a run, and ctrl+g a sweep."


class PresetList(RowList[PresetFile]):
    BORDER_TITLE = "Presets"
    CLICKS_TO_CHOOSE = 1
    opened: PresetFile | None = None

    def reload(self, opened: PresetFile | None) -> None:
        files = list_presets()
        is_new = opened != self.opened and opened in files
        self.opened = opened
        self.set_rows(files, files.index(opened) if opened and is_new else None)

    def draw_row(self, row: PresetFile, width: int) -> Content:
        name = text(row.name, "bold $text-primary" if row == self.opened else "")
        if name.cell_length + len(row.owner) + 2 > width or (row.built_in and width < 24):
            return left(name, width)
        return spread(name, text(row.owner, MUTED), width - 1)


class PresetsScreen(MainScreen):
    AUTO_FOCUS = "PresetList"
    BINDINGS: ClassVar = [
        Binding("ctrl+r", "start", "Start", tooltip="Start a run with these settings"),
        Binding("ctrl+g", "sweep", "Sweep", tooltip="Start a sweep over methods, values and seeds"),
        Binding(
            "ctrl+s", "save", "Save", tooltip="Save the preset; a built-in one gets a new name"
        ),
        Binding("ctrl+f", "find", "Find", tooltip="Find a setting by any word", priority=True),
        Binding("ctrl+l", "show_all", "All", tooltip="Show or hide the settings with no effect"),
        Binding("ctrl+o", "save_as", "Save as", tooltip="Save the preset under a new name"),
        Binding("ctrl+n", "duplicate", "Duplicate", tooltip="Copy the saved preset"),
        Binding("ctrl+z", "revert", "Revert", tooltip="Undo all edits", show=False),
        Binding("escape", "leave_form", "To the list", show=False, tooltip="Go back to the list"),
    ]

    def __init__(self) -> None:
        super().__init__()
        files = list_presets()
        first = next((file for file in files if file.name == _FIRST_PRESET), files[0])
        self.form = PresetForm(Draft.open(first))
        self.plan = PlanPane(classes="pane")

    @property
    def draft(self) -> Draft:
        return self.form.draft

    def compose_body(self) -> ComposeResult:
        with Horizontal(id="editor"):
            yield PresetList(id="library", classes="pane")
            yield self.form
            yield self.plan
        yield Sheet(id="field-help")

    def on_mount(self) -> None:
        self.app.draft = self.draft
        self._check()

    def on_screen_resume(self) -> None:
        self.query_one(PresetList).reload(self.draft.file)

    def poll_changes(self) -> None:
        self.plan.poll_changes()

    def _load(self, draft: Draft) -> None:
        self.app.draft = draft
        self.form.load(draft)
        self.query_one(PresetList).reload(draft.file)
        self._check()

    @on(FieldRow.Edited)
    def _check(self) -> None:
        self.plan.check(self.draft)

    @on(PlanPane.Checked)
    def _mark(self) -> None:
        refusal = self.plan.refusal
        self.form.mark(dict(refusal.problems) if isinstance(refusal, PresetError) else {})
        self.refresh_bindings()
        file, changes = self.draft.file, len(self.draft.changes)
        origin = "from a run" if file is None else "built-in" if file.built_in else ""
        unsaved = text(f"{changes} unsaved" if changes else "", WARNING)
        title = joined([self.draft.title, text(origin, MUTED), unsaved])
        if self.form.border_title != title.markup:
            self.form.border_title = title
        self._explain()

    @property
    def _focused_field(self) -> PresetField | None:
        around = self.focused.ancestors if self.focused else []
        return next((node.field for node in around if isinstance(node, FieldRow)), None)

    @on(events.DescendantFocus)
    @on(PresetList.Moved)
    def _explain(self) -> None:
        sheet, focused = self.query_one("#field-help", Sheet), self.focused
        if field := self._focused_field:
            saved, is_changed = self.draft.saved[field.key], field.key in self.draft.changes
            sheet.show(
                partial(draw_field_help, field, saved, is_changed, field.key in self.form.idle)
            )
            return
        about = _WELCOME
        if isinstance(focused, PresetList) and (file := focused.current):
            description, measured = read_header(file.path)
            about = f"{file.name}: {description} {measured}\n{_WELCOME}"
        if isinstance(focused, Section):
            about = f"{focused.fields[0].section_description}\nEnter opens or closes it."
        sheet.show(lambda size: paragraphs(about, size.width, MUTED))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return None if action == "start" and self.plan.refusal else True

    @on(Button.Pressed, "#start")
    def action_start(self) -> None:
        try:
            self.app.start(self.draft.build())
        except InputError as error:
            self.app.refuse(error)

    def action_sweep(self) -> None:
        from birt_tui.app.studies.sweep_form import SweepForm

        self.app.push_screen(SweepForm(self.draft))

    def action_show_all(self) -> None:
        self.form.shows_all = not self.form.shows_all
        self.form.update_visibility()
        if not (self.focused and all(node.display for node in self.focused.ancestors_with_self)):
            self.action_leave_form()

    def action_leave_form(self) -> None:
        self.set_focus(self.query_one(PresetList))

    def action_find(self) -> None:
        self.app.push_screen(CommandPalette([SettingFinder], placeholder="Find a setting…"))

    @on(PresetList.Chosen)
    @work
    async def _open_chosen(self) -> None:
        file = self.query_one(PresetList).current
        is_being_edited = file == self.draft.file and self.draft.changes
        if file and (is_being_edited or (await self._may_leave() and self._open(file))):
            self.form.sections[0].focus()

    @work
    async def open_draft(self, draft: Draft) -> None:
        if await self._may_leave():
            self._load(draft)

    def _open(self, file: PresetFile) -> bool:
        try:
            self._load(Draft.open(file))
        except InputError as error:
            self.app.refuse(error)
            return False
        return True

    async def _ask_about_edits(self, verb: str, answers: dict[str, str]) -> str | None:
        facts = [f"You changed {', '.join(self.draft.changes)}."]
        question = Question(f"{verb} {self.draft.title}?", facts, answers)
        return await self.app.push_screen_wait(question)

    async def _may_leave(self) -> bool:
        if not self.draft.changes:
            return True
        answer = await self._ask_about_edits("Save", {"s": "Save", "d": "Discard"})
        return await self._save() if answer == "s" else answer == "d"

    async def _save(self) -> bool:
        if not self.draft.can_overwrite:
            return await self._save_as(self.draft, "Save as")
        try:
            self._saved(self.draft.save())
        except InputError as error:
            self.app.refuse(error)
            return False
        return True

    async def _save_as(self, draft: Draft, title: str) -> bool:
        hint = "A name for the new preset. Built-in presets are never overwritten."
        fields = {"Name": free_name(draft.title)}
        prompt = Prompt(title, hint, fields, lambda name: self._saved(draft.save_as(name)))
        return await self.app.push_screen_wait(prompt)

    def _saved(self, file: PresetFile) -> None:
        self._open(file)
        if self.plan.refusal:
            self.app.tell(f"Saved {file.name}, but it cannot start yet.", severity="warning")
        else:
            self.app.tell(f"Saved {file.path}.")

    @work
    async def action_save(self) -> None:
        await self._save()

    @work
    async def action_save_as(self) -> None:
        await self._save_as(self.draft, "Save as")

    @work
    async def action_duplicate(self) -> None:
        if await self._may_leave():
            await self._save_as(Draft(self.draft.saved, self.draft.file), "Duplicate")

    @work
    async def action_revert(self) -> None:
        if not self.draft.changes:
            return
        if await self._ask_about_edits("Revert", {"y": "Revert"}):
            self.draft.revert()
            self._load(self.draft)
