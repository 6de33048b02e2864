"""Making a sweep of the preset in the editor."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import ModalScreen
from textual.suggester import SuggestFromList
from textual.widgets import Input

from birt_engine import InputError
from birt_engine.config import Draft, preset_fields
from birt_engine.studies.sweeps import shipped_sweeps
from birt_tui.app.background import in_background
from birt_tui.app.base import BaseApp
from birt_tui.app.presets import sweep_preview
from birt_tui.app.presets.explanations import draw_refusal
from birt_tui.app.presets.plan_pane import TYPING_SECONDS
from birt_tui.app.studies.training_queue import Job
from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import paragraphs, value_text
from birt_tui.app.widgets.dialogs import frame, labelled
from birt_tui.app.widgets.sheet import Page


class SweepForm(ModalScreen[None]):
    BINDINGS: ClassVar = [
        Binding("escape", "dismiss", "Cancel"),
        Binding("ctrl+r", "start", "Start"),
        Binding("up", "app.focus_previous", show=False),
        Binding("down", "app.focus_next", show=False),
    ]
    if TYPE_CHECKING:
        app: BaseApp

    def __init__(self, draft: Draft, key: str) -> None:
        """`key` is offered as the one to vary."""
        super().__init__()
        self._draft, self._is_starting = draft, False
        keys = SuggestFromList([f"{key}=" for key in preset_fields()])
        field = partial(Input, compact=True, select_on_focus=False)
        self._axes = [
            field(f"{key}={value_text(draft.values[key])},", "KEY=A,B", suggester=keys),
            field("", "Another, such as memory.size=100,200. → completes a key.", suggester=keys),
            field("", "A third", suggester=keys),
        ]
        shipped = list(shipped_sweeps())
        self._seeds = Input("0-2", "The preset's. Write 0,1,2 or 0-4.", compact=True)
        variants = f"Variants: {', '.join(shipped)} or a path"
        self._file = field("", variants, suggester=SuggestFromList(shipped))
        self._title = field("", "Derived from its settings")

    def compose(self) -> ComposeResult:
        with frame(f"Sweep {self._draft.title}", "↑ ↓ fields · enter starts · esc"):
            yield from map(labelled, ("Vary", "and", "and"), self._axes)
            yield labelled("Seeds", self._seeds)
            yield labelled("File", self._file)
            yield labelled("Name", self._title)
            yield Page()

    @property
    def _request(self) -> sweep_preview.SweepRequest:
        texts = (field.value.strip() for field in (self._seeds, self._file, self._title))
        return sweep_preview.SweepRequest(
            self._draft, [axis.value for axis in self._axes if axis.value.strip()], *texts
        )

    @on(Input.Changed)
    @work(exclusive=True, group="look")
    async def _preview(self) -> None:
        page = self.query_one(Page)
        page.show(lambda size: paragraphs("Counting the runs…", size.width, MUTED))
        await asyncio.sleep(TYPING_SECONDS)
        try:
            page.show(
                partial(
                    sweep_preview.draw_preview,
                    await in_background(partial(sweep_preview.preview_sweep, self._request)),
                )
            )
        except InputError as error:
            page.show(partial(draw_refusal, error))

    @on(Input.Submitted)
    def action_start(self) -> None:
        if not self._is_starting:
            self._is_starting = True
            self.app.run_worker(self._start(self.app))  # once made, its runs must be queued

    async def _start(self, app: BaseApp) -> None:
        try:
            name, runs, untrained = await in_background(
                partial(sweep_preview.create_sweep_runs, self._request)
            )
        except InputError as error:
            self._is_starting = False
            app.refuse(error)
            return
        app.submit_all([Job(run) for run in untrained if not app.queue.job_of(run)])
        if self.is_current:
            await self.dismiss()
            await app.show_table(name, runs)
