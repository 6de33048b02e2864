"""The screen of a sweep, or of marked runs: curves, the table, differences and a heat map, live."""

import asyncio
import math
import time
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual import events, on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.geometry import Size

from birt_engine import InputError
from birt_engine.common import counted, format_duration, slug
from birt_engine.runs import Run
from birt_engine.studies import reports
from birt_tui.app.background import in_background
from birt_tui.app.runs.history.table import draw_progress
from birt_tui.app.studies import sweep_actions, sweep_views
from birt_tui.app.studies.sweep_lists import BEST, Choices, MemberList, ResultList
from birt_tui.app.studies.sweep_state import Results, SweepReader
from birt_tui.app.themes import COLOURS
from birt_tui.app.widgets.bars import TabBar
from birt_tui.app.widgets.cells import joined, spread, text
from birt_tui.app.widgets.chart import Chart
from birt_tui.app.widgets.dialogs import Question
from birt_tui.app.widgets.path_prompt import ask_destination
from birt_tui.app.widgets.row_list import RowList
from birt_tui.app.widgets.sheet import Page, Sheet
from birt_tui.app.widgets.working import WorkingScreen
from birt_tui.descriptions import RESUMABLE
from birt_tui.report_request import ReportRequest

_TABS = ["curves", "differences", "heat map", "runs", "settings", "notes"]
_DIFFERENCES_AT_ONCE = 5 * COLOURS
_PAUSE_FOR_A_READ = 30  # times as long as the read took, so that watching does not slow training
_MEASURE = "Choose the measure for the differences, the heat map and the best row"


class SweepScreen(WorkingScreen):
    AUTO_FOCUS = "ResultList"
    BINDINGS: ClassVar = [
        Binding("left", "measure(-1)", "Earlier measure", False, priority=True, tooltip=_MEASURE),
        Binding("right", "measure(1)", "Measures", True, "←→", priority=True, tooltip=_MEASURE),
        Binding("b", "save_best", "Save best", tooltip="Save the best row's settings as a preset"),
        Binding("x", "export", "Export", tooltip="Write the tables, the figures and an HTML page"),
        Binding("p", "pause", "Pause", tooltip="Pause these runs, or let them go on"),
        Binding("p", "proceed", "Continue", tooltip="Pause these runs, or let them go on"),
        Binding("s", "stop", "Stop", tooltip="Save and stop these runs"),
        Binding("r", "resume", "Resume", tooltip="Carry on with the runs that are unfinished"),
        Binding("escape,f4", "back", "Back", tooltip="Go back to the history"),
        Binding("n", "label", "Label", tooltip="Change the label of the table's row"),
        Binding("space", "hide", "Hide", tooltip="Hide or show the curves of the table's row"),
        Binding("e", "each_run", "Each run", False, tooltip="Show each run, or means over seeds"),
        Binding("l", "scale", "Scale", False, tooltip="Use a log or a linear scale for the loss"),
        *(
            Binding(str(n), f"tab('{name}')", name.capitalize(), False, tooltip="Show that tab")
            for n, name in enumerate(_TABS, 1)
        ),
    ]

    def __init__(self, sweep: str | None, runs: list[Run]) -> None:
        """Shows all the runs of `sweep`, and `runs`."""
        super().__init__()
        self._sweep, self._reader = sweep, SweepReader(sweep, runs)
        self._choices, self._tab = Choices(hidden=set()), _TABS[0]
        self.table, self.members = ResultList(self._choices), MemberList("members", "pane")
        self._page = 0
        self._curves: dict[str, tuple[reports.Band, reports.Band]] = {}
        self._possible = dict.fromkeys(
            ("pause", "proceed", "stop", "resume", "export", "save_best"), False
        )
        self._next_read, self._reading = 0.0, asyncio.Lock()

    def compose_body(self) -> ComposeResult:
        yield Sheet(id="sweep-status", classes="line")
        yield TabBar(_TABS, self.action_tab)
        with Horizontal(id="curves"):
            for name, title in (
                ("accuracy", "Accuracy after each task, %"),
                ("loss", "Training loss in each task"),
            ):
                with Vertical(classes="pane") as pane:
                    pane.border_title = title
                    yield Chart(id=f"{name}-bands")
        with Vertical(id="means", classes="pane"):
            yield Sheet(id="means-heading", classes="line")
            yield self.table
        with Horizontal(id="details"):
            yield from (Page(id=name, classes="pane") for name in ("differences", "heat-map"))
            yield self.members
            yield from (Page(id=name, classes="pane") for name in ("settings", "notes"))
        yield Sheet(id="sweep-warning", classes="line")

    def on_mount(self) -> None:
        self.query_one("#settings").border_title = "Settings"
        self.query_one("#notes").border_title = "Notes"
        self._arrange()

    @property
    def _measure(self) -> str:
        measures = self.table.results.measures if self.table.results else ["last_accuracy"]
        return measures[min(self._choices.measure, len(measures) - 1)]

    @property
    def _reference(self) -> reports.Row | None:
        """Until the user picks one, the first row that has a finished run."""
        finished = [row for row in self.table.rows if row.counted]
        picked = [row for row in finished if row.label == self._choices.reference]
        return next(iter(picked or finished), None)

    def poll_changes(self) -> None:
        if time.monotonic() >= self._next_read:
            self._read()

    @work
    async def _read(self) -> None:
        self._next_read = math.inf
        async with self._reading:
            began = time.monotonic()
            entries, results = await in_background(self._reader.read)
            if results is None:  # all of its runs have been deleted
                self._next_read = began
                if self.is_active:
                    self.dismiss()
                return
            for entry in entries:
                entry.status = self.app.queue.status_of(entry.run, entry.summary.status)
            self.members.set_rows(entries)
            self.query_one("#sweep-status", Sheet).show(self._draw_status)
            if results is not self.table.results:
                self.table.show(results)
                self._arrange()
            self._offer(results)
            rows = [row for row, _ in self.table.around_cursor(COLOURS)]
            curves = await in_background(partial(self._reader.curves, rows))
            if curves != self._curves:
                is_live_update, self._curves = curves.keys() == self._curves.keys(), curves
                self._draw_curves(at_once=not is_live_update)
            now = time.monotonic()
            self._next_read = now + min(5, max(2, _PAUSE_FOR_A_READ * (now - began)))

    @on(events.Resize)
    def _arrange(self) -> None:
        """The table always shows. A large screen has room for more panes under the curves."""
        results, (width, height) = self.table.results, self.app.size
        shown = {self._tab.replace(" ", "-").replace("runs", "members")}
        if self._tab == "curves" and height >= 36:
            beside = "heat-map" if results and results.grid else "members"
            shown |= {"differences", beside} if width >= 132 else {"differences"}
        self.query_one("#curves").display = "curves" in shown
        self.query_one("#details").display = shown != {"curves"}
        for pane in self.query_one("#details").children:
            pane.display = pane.id in shown
        rows = min(max(len(self.table.rows), 1), max(4, height // 5))
        self.query_one("#means").styles.height = rows + 3
        warnings = results.report.warnings if results else []
        self.query_one("#sweep-warning").display = bool(warnings)
        self.query_one(TabBar).set(self._tab, {"notes": f" !{len(warnings)}" if warnings else ""})
        self.call_after_refresh(self._draw_results)

    def _draw_status(self, size: Size) -> list[Content]:
        seconds = self.app.queue.seconds_left(self._held)
        time_left = f"{format_duration(seconds)} left" if seconds else ""
        progress = joined([draw_progress(self.members.rows, size.width), time_left])
        return [spread(text(self._sweep or "The marked runs", "bold"), progress, size.width)]

    def _draw_curves(self, at_once: bool = True) -> None:
        rows = self.table.around_cursor(COLOURS)
        drawn = [
            (self._curves[row.label], colour)
            for row, colour in rows
            if row.label in self._curves and row.label not in self._choices.hidden
        ]
        tasks = max((len(entry.summary.tasks) for entry in self.members.rows), default=0) or 1
        accuracies = [(accuracy, colour) for (accuracy, _), colour in drawn]
        accuracy = partial(sweep_views.accuracy_figure, accuracies, tasks)
        self.query_one("#accuracy-bands", Chart).show(accuracy, at_once)
        losses = [(loss, colour) for (_, loss), colour in drawn]
        loss = partial(sweep_views.loss_figure, losses, tasks, self._choices.logarithmic)
        self.query_one("#loss-bands", Chart).show(loss, at_once)

    def _draw_results(self) -> None:
        self.query_one("#means-heading", Sheet).show(self.table.draw_heading)
        self.table.refresh()
        if (results := self.table.results) is None:
            return
        key, reference, around = self._measure, self._reference, self.table.around_cursor
        drawings = {
            "differences": partial(
                sweep_views.draw_differences, around(_DIFFERENCES_AT_ONCE), reference, key
            ),
            "heat-map": partial(sweep_views.draw_heat_map, results.grid, key),
            "settings": partial(sweep_views.draw_settings, around(COLOURS), results.shared),
            "notes": partial(sweep_views.draw_notes, results),
            "sweep-warning": partial(sweep_views.draw_first_warning, results.report.warnings),
        }
        for name, drawing in drawings.items():
            if (pane := self.query_one(f"#{name}", Sheet)).display:
                pane.show(drawing)
        measure, splits = (
            reports.heading(key),
            {row.example.evaluated_on for row in self.table.rows},
        )
        kind = "Mean ± standard deviation" if results.report.by_seeds else "Results"
        titles = {
            "means": f"{kind}, % on the {' or '.join(sorted(splits))} images. {BEST} is best",
            "differences": f"{measure}: difference from {reference.title if reference else '…'}",
            "heat-map": f"{measure}: brighter is better",
        }
        self.query_one("#means").border_subtitle = text(reports.meaning(key))
        for name, title in titles.items():
            self.query_one(f"#{name}").border_title = text(title)

    @on(RowList.Moved)
    def _follow_cursor(self) -> None:
        """The curves have only so many colours, so they show a page of rows at a time."""
        if self._page != (page := self.table.cursor // COLOURS):
            self._page = page
            self.call_after_refresh(self._draw_results)
            self._read()

    @on(RowList.Chosen)
    def _choose(self) -> None:
        if self.members.has_focus and (entry := self.members.current):
            self.app.show_run(entry.run)
        elif (row := self.table.current) and not row.counted:
            self.app.tell(f"{row.title} has no finished run to compare with yet.")
        elif row:
            self._choices.reference = row.label
            is_in_view = self.query_one("#differences").display
            self.action_tab(self._tab if is_in_view else "differences")

    def action_tab(self, name: str) -> None:
        self._tab = name
        self._arrange()
        lists = {"runs": self.members, **{n: self.query_one(f"#{n}") for n in _TABS[-2:]}}
        self.set_focus(lists.get(name, self.table))
        self.offer_actions()

    def action_measure(self, step: int) -> None:
        if results := self.table.results:
            self._choices.measure = (self._choices.measure + step) % len(results.measures)
            self._draw_results()

    def action_hide(self) -> None:
        if row := self.table.current:
            self._choices.hidden ^= {row.label}
            self.table.refresh()
            self._draw_curves()

    def action_scale(self) -> None:
        self._choices.logarithmic = not self._choices.logarithmic
        self._draw_curves()

    def action_each_run(self) -> None:
        self._reader.by_seeds = not self._reader.by_seeds
        self._read()

    @property
    def _held(self) -> list[Run]:
        """Those that train or wait, in any process."""
        return [entry.run for entry in self.members.rows if self.app.queue.holds(entry.run)]

    @property
    def _resumable(self) -> list[Run]:
        runs = (entry.run for entry in self.members.rows if entry.status in RESUMABLE)
        return [run for run in runs if not self.app.queue.holds(run)]

    def _offer(self, results: Results) -> None:
        has_results = any(row.counted for row in results.report.rows)
        held = [entry.status for entry in self.members.rows if self.app.queue.holds(entry.run)]
        is_paused = "paused" in held or "pausing" in held
        self._possible = {
            "pause": bool(held) and not is_paused,
            "proceed": is_paused,
            "stop": bool(held),
            "resume": bool(self._resumable),
            "label": results.report.by_seeds,
            **dict.fromkeys(("export", "save_best"), has_results),
        }
        self.offer_actions()

    def possible_actions(self) -> dict[str, bool]:
        # Most are kept from the last read. Among the settings, the arrows scroll instead.
        return self._possible | {"measure": self._tab != "settings"}

    @work
    async def action_stop(self) -> None:
        facts = ["Those that train are saved first, and you can resume them all later."]
        question = Question(f"Stop {counted(len(self._held), 'run')}?", facts, {"y": "Stop"})
        if await self.app.push_screen_wait(question):
            self.app.queue.stop(self._held)
            self._read()

    def action_pause(self) -> None:
        self.app.queue.pause(self._held)

    def action_proceed(self) -> None:
        self.app.queue.proceed(self._held)

    def action_resume(self) -> None:
        self.app.submit_all(self._resumable)
        self._read()

    @work
    async def action_label(self) -> None:
        if row := self.table.current:
            await sweep_actions.ask_label(self.app, row)
            self._read()

    @work
    async def action_save_best(self) -> None:
        if results := self.table.results:
            try:
                await sweep_actions.save_best(self.app, self._sweep, results.report, self._measure)
            except InputError as error:
                self.app.refuse(error)

    @work
    async def action_export(self) -> None:
        hint = "Name a folder for report.html, the tables in four formats, and the figures."
        suggestion = Path(f"{slug(self._sweep or 'runs')}-report")
        folder = await ask_destination(self.app, "Export the report", hint, suggestion)
        if folder and (results := self.table.results):
            report, reference = results.report, self._reference
            usual = reports.default_measures(report.summaries)
            has_pairs = report.by_seeds and sum(bool(row.counted) for row in report.rows) > 1
            request = ReportRequest(
                [self._sweep] if self._sweep else [e.run.reference for e in self.members.rows],
                report.by_seeds,
                metrics=None if self._measure in usual else ",".join([self._measure, *usual]),
                against=reference.label if reference and has_pairs else None,
            )
            export = partial(sweep_actions.export, request, folder)
            self.in_process("Drawing the figures", export, self.app.announce)
