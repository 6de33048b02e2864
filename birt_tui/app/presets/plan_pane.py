"""The pane beside the form: what the draft implies, or why it cannot start."""

import asyncio
from dataclasses import dataclass
from functools import partial

from textual import work
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.widgets import Button

from birt_engine import InputError, Preset
from birt_engine.config import Draft
from birt_engine.studies.reports import Forecast, forecast_time, paced_runs
from birt_engine.training import Plan, checked_plan
from birt_tui.app.background import in_background, with_progress
from birt_tui.app.presets.explanations import draw_plan, draw_refusal
from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import paragraphs
from birt_tui.app.widgets.sheet import Page

TYPING_SECONDS = 0.3


class PlanPane(Vertical):
    BORDER_TITLE = "Plan"
    refusal: InputError | None = None
    _is_surveying, _progress = False, ""
    _time: Forecast | None = None  # the last one stays until the next is known

    @dataclass
    class Checked(Message):
        pass

    def compose(self) -> ComposeResult:
        yield Page()
        yield Button("Start", id="start", variant="primary", compact=True)

    def check(self, draft: Draft) -> None:
        self.workers.cancel_node(self)
        try:
            preset = draft.build()
            plan = None if preset.data.path else checked_plan(preset)
        except InputError as error:
            self._show(error)
        else:
            self._show(plan)
            if plan is None:
                self._survey(preset)

    @work
    async def _survey(self, preset: Preset) -> None:
        await asyncio.sleep(TYPING_SECONDS)  # half a path may be a very large folder
        try:
            self._show(await with_progress(partial(checked_plan, preset), self._note))
        except InputError as error:
            self._show(error)

    def _note(self, activity: str, done: int, total: int) -> None:
        """Called on another thread."""
        self._progress = f"{activity}… " + (
            f"{done / total:.0%}" if total else f"{done:,}" if done else ""
        )

    def _draw_progress(self, size: Size) -> list[Content]:
        return paragraphs(self._progress, size.width, MUTED)

    def poll_changes(self) -> None:
        if self._is_surveying:
            self.query_one(Page).redraw()

    @work
    async def _forecast(self, plan: Plan) -> None:
        self._time = forecast_time(plan, await in_background(paced_runs))
        self.query_one(Page).show(partial(draw_plan, plan, self._time))

    def _show(self, outcome: Plan | InputError | None) -> None:
        """None while the class folders are being listed."""
        self.refusal, self._is_surveying, page = None, outcome is None, self.query_one(Page)
        if isinstance(outcome, InputError):
            self.refusal = outcome
            page.show(partial(draw_refusal, outcome))
        elif outcome:
            page.show(partial(draw_plan, outcome, self._time))
            self._forecast(outcome)
        else:
            self._note("Listing the files", 0, 0)
            page.show(self._draw_progress)
        self.query_one(Button).disabled = self.refusal is not None
        self.post_message(self.Checked())
