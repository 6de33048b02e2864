"""The screen of a sweep or of chosen runs: their progress, and their means over seeds."""

import time
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Size

from birt_engine.common import slug
from birt_engine.runs import Run
from birt_engine.studies.reports import Selection, lay_out, report_by_settings
from birt_engine.studies.reports import Sheet as Table
from birt_tui.app.background import in_background
from birt_tui.app.models import jobs as model_jobs
from birt_tui.app.runs.history.columns import COLUMNS
from birt_tui.app.runs.history.scanner import Entry, RunScanner
from birt_tui.app.studies.means import FIXED_COLUMNS, MEASURES, draw_means
from birt_tui.app.studies.training_queue import Job
from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import bar, left, line, plural, right, spread, status_badge, text
from birt_tui.app.widgets.dialogs import Question
from birt_tui.app.widgets.path_prompt import ask_destination
from birt_tui.app.widgets.row_list import RowList
from birt_tui.app.widgets.sheet import Page, Sheet
from birt_tui.app.widgets.working import WorkingScreen
from birt_tui.descriptions import RESUMABLE

_SCAN_SECONDS = 1.0
_NOT_YET = "The table comes with the first finished run."


class MemberList(RowList[Entry]):
    BORDER_TITLE = "Runs"

    def draw_row(self, row: Entry, width: int) -> Content:
        state = line(left(status_badge(row.status), 14), right(COLUMNS["Last"].draw(row), 8), " ")
        return spread(row.summary.name, state, width)


class SweepScreen(WorkingScreen):
    AUTO_FOCUS = "MemberList"
    BINDINGS: ClassVar = [
        Binding("escape,f4", "back", "Back", tooltip="Go back to the history"),
        Binding("left", "shift(-1)", "Earlier measures", show=False, priority=True),
        Binding("right", "shift(1)", "Measures", key_display="←→", priority=True),
        Binding("x", "export", "Export", tooltip="Write the report's tables and figures"),
        Binding("s", "stop", "Stop all", tooltip="Save and stop these runs"),
        Binding("r", "resume", "Resume all", tooltip="Carry on with those that are unfinished"),
    ]

    def __init__(self, sweep: str | None, runs: list[Run]) -> None:
        super().__init__()
        self.members = MemberList(classes="pane")
        self.table: Table | None = None
        self._sweep, self._paths = sweep, {run.path for run in runs}
        self._scanner = RunScanner()
        self._tabulated: object = None
        self._skipped, self._next_scan = 0, 0.0

    def compose_body(self) -> ComposeResult:
        yield Sheet(id="sweep-status", classes="line")
        page = Page(id="means", classes="pane")
        page.border_title = "Means and spreads"
        yield page
        yield self.members

    def poll_changes(self) -> None:
        if time.monotonic() >= self._next_scan:
            self._next_scan = float("inf")
            self._scan()

    def _read(self) -> tuple[list[Entry], Table | None]:
        entries = [
            entry
            for entry in sorted(self._scanner.scan()[0], key=lambda e: e.summary.created)
            if entry.run.path in self._paths or (self._sweep and entry.summary.sweep == self._sweep)
        ]
        # The list of runs tells of those that have yet to end.
        ended = [(e.run, e.summary) for e in entries if e.status not in ("queued", "running")]
        states = [(summary.id, summary.name, summary.status) for _, summary in ended]
        if states == self._tabulated:  # making it again would take time from training
            return entries, self.table
        self._tabulated = states
        if not any(summary.status == "finished" for _, summary in ended):
            return entries, None
        return entries, lay_out(report_by_settings(Selection(ended, [])), MEASURES)

    @work
    async def _scan(self) -> None:
        entries, self.table = await in_background(self._read)
        self._next_scan = time.monotonic() + _SCAN_SECONDS
        for entry in entries:
            entry.status = self.app.queue.status_of(entry.run, entry.summary.status)
        self.members.set_rows(entries)
        self.query_one("#sweep-status", Sheet).show(self._draw_status)
        self.query_one(Page).show(self._draw_table)
        self.offer_actions()

    def _draw_status(self, size: Size) -> list[Content]:
        entries = self.members.rows
        statuses = Counter(entry.status for entry in entries)
        counts = [f"{statuses.pop('finished', 0)}/{len(entries)} finished"]
        counts += [f"{count} {status}" for status, count in statuses.most_common(size.width // 40)]
        share = fmean([entry.summary.progress for entry in entries] or [0])
        state = line(
            text(", ".join(counts), MUTED), " ", bar(share, size.width // 8), f"{share:5.0%}"
        )
        return [spread(text(self._sweep or "The marked runs", "bold"), state, size.width)]

    def _draw_table(self, size: Size) -> list[Content]:
        if self.table is None:
            return [text(_NOT_YET, MUTED)]
        return draw_means(self.table, self._skipped, size)

    def action_shift(self, step: int) -> None:
        if self.table:
            last = len(self.table.headings) - FIXED_COLUMNS - 1
            self._skipped = max(0, min(self._skipped + step, last))
            self.query_one(Page).redraw()

    @on(MemberList.Chosen)
    def _open(self) -> None:
        if entry := self.members.current:
            self.app.show_run(entry.run)

    @property
    def _jobs(self) -> list[Job]:
        return [job for entry in self.members.rows if (job := self.app.queue.job_of(entry.run))]

    @property
    def _resumable(self) -> list[Run]:
        runs = (entry.run for entry in self.members.rows if entry.status in RESUMABLE)
        return [run for run in runs if not self.app.queue.job_of(run)]

    def possible_actions(self) -> dict[str, bool]:
        return {
            "stop": bool(self._jobs),
            "resume": bool(self._resumable),
            **dict.fromkeys(("export", "shift"), self.table is not None),
        }

    @work
    async def action_stop(self) -> None:
        facts = ["The one that trains is saved, and you can resume them all later."]
        question = Question(f"Stop {plural(len(self._jobs), 'run')}?", facts, {"y": "Stop"})
        if await self.app.push_screen_wait(question):
            for job in reversed(self._jobs):
                self.app.queue.stop(job)

    def action_resume(self) -> None:
        self.app.submit_all([Job(run) for run in self._resumable if not run.is_live])

    @work
    async def action_export(self) -> None:
        hint = "The tables as Markdown, CSV, LaTeX and JSON, and the figures as PNG, SVG and PDF."
        suggestion = Path(f"{slug(self._sweep or 'runs')}-report")
        if folder := await ask_destination(self.app, "Export the report", hint, suggestion):
            paths = [entry.run.path for entry in self.members.rows]
            export = partial(model_jobs.export_report, paths, folder)
            self.in_process("Drawing the figures", export, self.app.announce)
