"""The pane beside the form: what the draft implies, or why it cannot start."""

import asyncio
from dataclasses import dataclass
from functools import partial

from textual import work
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.message import Message
from textual.widgets import Button

from birt_engine import InputError, Preset
from birt_engine.plan import Plan, check_fit_on_host, plan_run
from birt_engine.preset.editing import Draft
from birt_tui.background import in_background
from birt_tui.widgets.cells import MUTED, paragraphs
from birt_tui.widgets.editor.explanations import draw_plan, draw_refusal
from birt_tui.widgets.sheet import Page

_TYPING_SECONDS = 0.3


def checked_plan(preset: Preset) -> Plan:
    plan = plan_run(preset)
    check_fit_on_host(plan)
    return plan


class PlanPane(Vertical):
    BORDER_TITLE = "Plan"
    refusal: InputError | None = None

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
        await asyncio.sleep(_TYPING_SECONDS)  # half a path may be a very large folder
        try:
            self._show(await in_background(partial(checked_plan, preset)))
        except InputError as error:
            self._show(error)

    def _show(self, outcome: Plan | InputError | None) -> None:
        """None while the class folders are being listed."""
        self.refusal, page = None, self.query_one(Page)
        if isinstance(outcome, InputError):
            self.refusal = outcome
            page.show(partial(draw_refusal, outcome))
        elif outcome:
            page.show(partial(draw_plan, outcome))
        else:
            page.show(lambda size: paragraphs("Listing the class folders…", size.width, MUTED))
        self.query_one(Button).disabled = self.refusal is not None
        self.post_message(self.Checked())
