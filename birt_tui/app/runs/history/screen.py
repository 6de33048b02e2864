"""The history screen: finding, managing and comparing runs."""

import time
from functools import partial
from typing import ClassVar

from textual import events, on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.widgets import Input, Static

from birt_engine import InputError
from birt_engine.common import counted
from birt_engine.runs import Run, model_names
from birt_tui.app.background import in_background
from birt_tui.app.runs.actions import RunActionsScreen
from birt_tui.app.runs.history import dialogs as run_dialogs
from birt_tui.app.runs.history.dialogs import ColumnChoice
from birt_tui.app.runs.history.filtering import filter_words
from birt_tui.app.runs.history.scanner import Entry, scan_entries
from birt_tui.app.runs.history.table import Group, RunTable, draw_footnotes
from birt_tui.app.themes import WARNING
from birt_tui.app.widgets.cells import joined, text
from birt_tui.app.widgets.dialogs import TextField
from birt_tui.app.widgets.sheet import Sheet

_SCAN_SECONDS = 2.0


class HistoryScreen(RunActionsScreen):
    AUTO_FOCUS = "RunTable"
    BINDINGS: ClassVar = [
        Binding(
            "space", "mark", "Mark", tooltip="Mark a run or a sweep, to act on several at once"
        ),
        Binding("c,g", "compare", "Compare", tooltip="Compare a sweep's runs, or the marked ones"),
        Binding("u", "use", "Use", tooltip="Test, try, teach or export the run's model"),
        Binding("r", "resume", "Resume", tooltip="Carry on from the last checkpoint"),
        Binding("s", "stop", "Stop", tooltip="Stop the run, or take it off the queue"),
        Binding(
            "slash",
            "filter",
            "Filter",
            tooltip="Filter by words, #tags, seed=1 or last>80",
            priority=True,
        ),
        Binding("n", "describe", "Describe", tooltip="Rename the run, tag it or write a note"),
        Binding("d,delete", "delete", "Delete", tooltip="Delete the run, or the marked runs"),
        Binding("t", "tag", "Tag", tooltip="Tag the run, or the marked runs"),
        Binding("m", "model", "Model", tooltip="Open the run's named model, or make one of it"),
        Binding("v", "columns", "Columns", tooltip="Choose the columns"),
        Binding("o", "sort", "Sort", tooltip="Sort by the next column"),
        Binding("O", "reverse", "Reverse", show=False, tooltip="Reverse the order"),
        Binding(
            "a", "mark_all", "Mark all", show=False, tooltip="Mark all the runs that are shown"
        ),
        Binding("e", "edit", "Edit", show=False, tooltip="Copy the run's preset to the editor"),
        Binding("escape", "clear", "Clear", show=False, tooltip="Clear the filter, or the marks"),
        Binding("down", "leave_filter", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.table = RunTable()
        self.has_scanned = False
        self._unreadable: list[InputError] = []
        self._next_scan = 0.0
        self._shown: object = None

    def compose_body(self) -> ComposeResult:
        yield TextField(
            placeholder="/ Filter: words, #tags, settings like seed=1, results like last>80",
            id="filter",
            compact=True,
        )
        with Vertical(id="runs", classes="pane"):
            yield Sheet(id="run-heading", classes="line")
            yield Static("Reading the runs…", classes="empty")
            yield self.table
        yield Sheet(id="run-notes")

    def on_screen_resume(self) -> None:
        self._next_scan = 0.0

    def selected_run(self) -> tuple[Run, str] | None:
        row = self.table.current
        return (row.run, row.status) if isinstance(row, Entry) else None

    def possible_actions(self) -> dict[str, bool]:
        table = self.table
        possible = super().possible_actions()
        return possible | {
            "describe": self.selected_run() is not None,
            "model": self._model_at_cursor is not None or possible["use"],
            **dict.fromkeys(("tag", "delete"), bool(table.marked or table.rows)),
        }

    @property
    def _model_at_cursor(self) -> str | None:
        return next((entry.summary.model for entry in self.table.at_cursor), None)

    def poll_changes(self) -> None:
        if time.monotonic() >= self._next_scan:
            self._scan()

    @work(exclusive=True, group="scan")
    async def _scan(self) -> None:
        self._next_scan = float("inf")
        entries, self._unreadable = await in_background(scan_entries)
        self._next_scan = time.monotonic() + _SCAN_SECONDS
        for entry in entries:
            entry.status = self.app.queue.status_of(entry.run, entry.summary.status)
        if (shown := [(entry, entry.status, entry.name) for entry in entries]) == self._shown:
            self._describe()
            return
        self._shown, paths = shown, {entry.run.path for entry in entries}
        self.table.entries, self.has_scanned = entries, True
        self.table.marked = [path for path in self.table.marked if path in paths]
        self.table.rebuild()
        self._describe()

    @on(RunTable.Moved)
    @on(RunTable.Rearranged)
    @on(events.Resize)
    def _describe(self) -> None:
        table, empty = self.table, self.query_one(".empty", Static)
        if self.has_scanned and not table.rows:
            remedy = "No runs yet.\n\nStart one from Presets (f2), with ctrl+r."
            empty.update("No run matches.\n\nEsc clears the filter." if table.entries else remedy)
        empty.display = not table.rows
        count = counted(len(table.entries), "run")
        marked = text(f"{len(table.marked)} marked" if table.marked else "", WARNING)
        title = joined([f"{len(table.matching):,} of {count}" if table.words else count, marked])
        if (pane := self.query_one("#runs")).border_title != title.markup:
            pane.border_title = title
        self.query_one("#run-heading", Sheet).show(table.draw_heading)
        self.query_one("#run-notes", Sheet).show_fitted(
            partial(draw_footnotes, table, self._unreadable)
        )
        self.offer_actions()

    @on(Input.Changed)
    def _filter(self, event: Input.Changed) -> None:
        self.table.words = filter_words(event.value)
        self.table.rebuild()
        self._describe()

    def action_filter(self) -> None:
        self.set_focus(self.query_one(Input))

    @on(Input.Submitted)
    def action_leave_filter(self) -> None:
        self.set_focus(self.table)

    def action_clear(self) -> None:
        if not (field := self.query_one(Input)).value and self.table.has_focus:
            self.table.marked = []
            self.table.refresh()
        field.clear()
        self.set_focus(self.table)
        self._describe()

    @on(events.Click, "#run-heading")
    def _sort_by_heading(self, event: events.Click) -> None:
        self.table.sort_by(self.table.column_at(event.x))
        self._describe()

    def action_sort(self) -> None:
        columns = list(self.table.widths())
        index = columns.index(self.table.order) if self.table.order in columns else -1
        self.table.sort_by(columns[(index + 1) % len(columns)])
        self._describe()

    def action_reverse(self) -> None:
        self.table.sort_by(self.table.order)
        self._describe()

    @on(RunTable.Chosen)
    def _open(self) -> None:
        if isinstance(row := self.table.current, Group):
            self.table.toggle_fold(row)
        elif row:
            self.app.show_run(row.run)

    def action_mark(self) -> None:
        self.table.toggle_marks(self.table.at_cursor)
        self.table.action_move(1)
        self._describe()

    def action_mark_all(self) -> None:
        self.table.toggle_marks(self.table.matching)
        self._describe()

    def action_columns(self) -> None:
        self.app.push_screen(ColumnChoice(self.table))

    def action_compare(self) -> None:
        table, chosen = self.table, self.table.selected
        sweep = chosen[0].summary.sweep if chosen else None
        members = [entry for entry in table.entries if sweep and entry.summary.sweep == sweep]
        if table.marked and set(chosen) != set(members):
            sweep, members = None, chosen
        if len(members) < (1 if sweep else 2):
            self.app.tell("Mark two or more runs with space, then press c.")
            return
        table.marked = []  # or they would surprise the next key, such as d
        self.app.call_later(self.app.show_table, sweep, [entry.run for entry in members])

    @work
    async def action_model(self) -> None:
        from birt_tui.app.models.dialogs import add_run

        if (name := self._model_at_cursor) and name in model_names():
            self.app.call_later(self.app.show_versions, name)
        elif (selected := self.selected_run()) and selected[1] == "finished":
            await add_run(self.app, selected[0])

    @work
    async def action_describe(self) -> None:
        await run_dialogs.describe(self.app, self.table.at_cursor[0])

    @work
    async def action_tag(self) -> None:
        await run_dialogs.tag(self.app, self.table.selected)

    @work
    async def action_delete(self) -> None:
        await run_dialogs.delete(self.app, [entry.run for entry in self.table.selected])
        self._scan()
