"""The screen that compares two or more runs, and follows those that are still training."""

from functools import partial
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical

from birt_engine import InputError
from birt_engine.runs import Run, RunFollower, caveats_of, collect_results, marks
from birt_tui.app.background import in_background
from birt_tui.app.base_screen import MainScreen
from birt_tui.app.studies import comparison
from birt_tui.app.widgets.chart import Chart
from birt_tui.app.widgets.sheet import Page


class CompareScreen(MainScreen):
    AUTO_FOCUS = "Page"
    BINDINGS: ClassVar = [
        Binding("escape,f4", "dismiss", "Back", tooltip="Go back to the history"),
        Binding("l", "scale", "Scale", tooltip="Use a log or a linear scale for the loss"),
        Binding("z", "zoom", "Zoom", tooltip="Give the room to the curves, the table or both"),
    ]

    def __init__(self, runs: list[Run]) -> None:
        super().__init__()
        self.runs: list[comparison.ComparedRun] = []
        self._followers = [RunFollower(run) for run in runs]
        self._logarithmic = False

    def compose_body(self) -> ComposeResult:
        with Horizontal(id="overlays"):
            caveats = caveats_of(*(follower.run.preset for follower in self._followers))
            accuracy = f"Accuracy after each task, % {marks(caveats)}".strip()
            for name, title in (("loss", "Training loss per task"), ("accuracy", accuracy)):
                with Vertical(classes="pane") as pane:
                    pane.border_title = title
                    yield Chart(id=f"{name}-overlay")
        page = Page(id="comparison", classes="pane")
        page.border_title = "Settings that differ, and results"
        yield page

    def on_mount(self) -> None:
        self._open()

    def _poll(self) -> bool:
        return sum(follower.poll() for follower in self._followers) > 0

    @work
    async def _open(self) -> None:
        try:
            await in_background(self._poll)
        except InputError as error:
            self.app.refuse(error)
            self.dismiss()
        else:
            self._draw()

    def poll_changes(self) -> None:
        try:
            if self.runs and self._poll():
                self._draw(is_live_update=True)
        except InputError as error:  # what was read stays on the screen
            self.app.refuse(error)
            self._followers = []

    def _draw(self, is_live_update: bool = False) -> None:
        self.runs = runs = [
            comparison.ComparedRun(
                f.run.summarise(collect_results(f.run.preset, f.history)), f.history
            )
            for f in self._followers
        ] or self.runs
        loss = partial(comparison.loss_overlay, runs, self._logarithmic)
        self.query_one("#loss-overlay", Chart).show(loss, at_once=not is_live_update)
        accuracy = partial(comparison.accuracy_overlay, runs)
        self.query_one("#accuracy-overlay", Chart).show(accuracy, at_once=not is_live_update)
        self.query_one(Page).show(partial(comparison.draw_comparison, runs))

    def action_scale(self) -> None:
        self._logarithmic = not self._logarithmic
        if self.runs:
            self._draw()

    def action_zoom(self) -> None:
        curves, table = self.query_one("#overlays"), self.query_one(Page)
        curves.display, table.display = table.display, not (curves.display and table.display)
        if table.display:
            table.focus()
