"""The screen of one run. It reads the run's event log, whichever process writes it."""

import time
from functools import partial
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.content import Content
from textual.geometry import Size
from textual.widgets import Static

from birt_engine import InputError, use_version
from birt_engine.runs import Run, RunFollower
from birt_tui.app.background import in_background
from birt_tui.app.runs.actions import RunActionsScreen
from birt_tui.app.runs.panels.accuracy import AccuracyPanel
from birt_tui.app.runs.panels.lesson import LessonPanel
from birt_tui.app.runs.panels.log import LogPanel, count_warnings
from birt_tui.app.runs.panels.loss import LossPanel
from birt_tui.app.runs.panels.memory import MemoryPanel
from birt_tui.app.runs.panels.noise import NoisePanel
from birt_tui.app.runs.panels.overview import OverviewPanel
from birt_tui.app.runs.panels.panel import Panel, RunView
from birt_tui.app.runs.panels.status import draw_status
from birt_tui.app.runs.panels.version import VersionPanel
from birt_tui.app.widgets.bars import TabBar
from birt_tui.app.widgets.cells import text
from birt_tui.app.widgets.sheet import Sheet

_PANELS: dict[str, type[Panel]] = {
    "overview": OverviewPanel,
    "loss": LossPanel,
    "memory": MemoryPanel,
    "noise": NoisePanel,
    "accuracy": AccuracyPanel,
    "log": LogPanel,
    "lesson": LessonPanel,
    "model": VersionPanel,
}
_LESSON_TABS = ["overview", "loss", "memory", "noise", "accuracy", "log", "lesson"]
_VERSION_TABS = ["model", "loss", "memory", "noise", "accuracy", "log", "overview"]
_SHOW_PANEL = "Show the panel with that number"
_REDRAW_SECONDS = 1.9  # every fourth tick, as drawing takes its time from training
_NO_RUN = "No run is open.\n\nStart one from Presets (f2), or open one from History (f4)."


def _tabs_of(run: Run) -> list[str]:
    if run.record.model:
        return _VERSION_TABS
    return _LESSON_TABS if run.record.inherited else _LESSON_TABS[:-1]


class RunScreen(RunActionsScreen):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar = [
        Binding("p", "pause", "Pause", tooltip="Pause training"),
        Binding("p", "proceed", "Continue", tooltip="Continue training"),
        Binding("s", "stop", "Stop", tooltip="Save and stop the run"),
        Binding("r", "resume", "Resume", tooltip="Carry on from the last checkpoint"),
        Binding("u", "use", "Use the model", tooltip="Test, try, teach or export the model"),
        Binding("i", "put_in_use", "Put in use", tooltip="Let the model answer with this version"),
        Binding(
            "v", "versions", "Versions", tooltip="See the model's versions, classes and photos"
        ),
        Binding("e", "edit", "Edit", tooltip="Copy the run's preset to the editor"),
        Binding("escape", "first_panel", "Back", show=False, tooltip="Go to the first panel"),
        *(
            Binding(str(n), f"panel('{name}')", name.capitalize(), show=False, tooltip=_SHOW_PANEL)
            for n, name in dict.fromkeys(
                [*enumerate(_VERSION_TABS, 1), *enumerate(_LESSON_TABS, 1)]
            )
        ),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.view: RunView | None = None
        self.panel: Panel | None = None
        self._tab = "overview"
        self._run: Run | None = None
        self._follower: RunFollower | None = None
        self._is_panel_behind = False
        self._next_redraw = 0.0

    def compose_body(self) -> ComposeResult:
        yield Static(classes="empty")
        with Container(id="run-body"):
            yield Sheet(id="status")
            yield TabBar(_LESSON_TABS, partial(self.call_later, self.action_panel))
            yield Container(id="panels")

    def on_mount(self) -> None:
        self._say(_NO_RUN)

    def selected_run(self) -> tuple[Run, str] | None:
        return (self.view.run, self.view.status) if self.view else None

    def possible_actions(self) -> dict[str, bool]:
        view = self.view
        return super().possible_actions() | {
            "put_in_use": view is not None and view.is_unused_version,
            "versions": view is not None and view.model is not None,
        }

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "panel":  # then a number's next binding is tried
            return self.view is not None and parameters[0] in _tabs_of(self.view.run)
        return super().check_action(action, parameters)

    def _say(self, message: str | None) -> None:
        """A message takes the place of the panels."""
        empty = self.query_one(".empty", Static)
        empty.update(Content("\n").join(map(text, (message or "").splitlines())))
        empty.display, self.query_one("#run-body").display = bool(message), not message
        if message:
            self.view = self._follower = None
            self.set_focus(None)
            self.offer_actions()

    def poll_changes(self) -> None:
        if self.app.shown_run is not self._run:
            self._run = run = self.app.shown_run
            self._say(f"Opening {run.record.name}…" if run else _NO_RUN)
            self._open(run)
        elif self._follower:
            try:
                self._update(self._follower, has_news=self._follower.poll())
            except InputError as error:
                self._say(f"{error.title}\n{error.message}")

    @work(exclusive=True, group="open")
    async def _open(self, run: Run | None) -> None:
        self.panel = None
        await self.query_one("#panels").remove_children()  # with all they chose and drew
        if run is None:
            return
        follower = RunFollower(run)
        try:
            await in_background(follower.poll)
            run.listing_model()  # its model's file may be damaged
        except InputError as error:
            self._say(f"{error.title}\n{error.message}")
            return
        self._say(None)
        self._follower = follower
        self.query_one(TabBar).names = tabs = _tabs_of(run)
        keeps_tab = follower.history.status == "finished" and not run.record.model
        self._tab = self._tab if keeps_tab and self._tab in tabs else tabs[0]
        self._update(follower, has_news=True)
        self.call_later(self.action_panel, self._tab)

    def _update(self, follower: RunFollower, has_news: bool) -> None:
        run, history, queue = follower.run, follower.history, self.app.queue
        is_superseded = history.status in ("running", "paused", "finished")
        cause = (None if is_superseded else queue.failure_of(run)) or history.cause
        if run.record.model and has_news:  # a version gets its number and preset as it starts
            run.record = Run(run.path).record
        view = RunView(
            run, history, queue.status_of(run, history.status), cause, run.listing_model()
        )
        previous, self.view = self.view, view
        self.query_one("#status", Sheet).show(self._draw_status)
        self.offer_actions()
        has_just_finished = previous and previous.is_active and view.status == "finished"
        if has_just_finished and self._tab == "overview":
            self.call_later(self.action_panel, "lesson")
        self._is_panel_behind |= has_news
        is_due = self._is_panel_behind and time.monotonic() >= self._next_redraw
        if view == previous and not is_due:
            return
        self._is_panel_behind, self._next_redraw = False, time.monotonic() + _REDRAW_SECONDS
        if self.panel and previous:
            self.panel.show(view, is_live_update=view == previous)
        self._mark_tabs()

    def _draw_status(self, size: Size) -> list[Content]:
        lines = draw_status(self.view, size) if self.view else []
        self.query_one("#status", Sheet).fit(max(2, len(lines)))
        return lines

    def _mark_tabs(self) -> None:
        warnings = count_warnings(self.view) if self.view else 0
        self.query_one(TabBar).set(self._tab, {"log": f" !{warnings}" if warnings else ""})

    async def action_first_panel(self) -> None:
        await self.action_panel(self.query_one(TabBar).names[0])

    def action_put_in_use(self) -> None:
        if self.view and (model := self.view.model):
            try:
                use_version(model.name, self.view.run.record.version or 0)
            except InputError as error:
                self.app.refuse(error)
            self.tick()

    def action_versions(self) -> None:
        if self.view and (model := self.view.model):
            self.app.call_later(self.app.show_versions, model.name)

    async def action_panel(self, name: str) -> None:
        """Panels are made when first seen, and only the one in view is kept up to date."""
        if self.view is None or name not in self.query_one(TabBar).names:
            return
        self._tab, container = name, self.query_one("#panels")
        with self.app.batch_update():
            if not container.query(f"#{name}"):
                panel = _PANELS[name](id=name)
                panel.view = self.view
                await container.mount(panel)
            if self.view is None:  # another run was opened meanwhile
                return
            self.panel = container.get_child_by_id(name, Panel)
            for child in container.children:
                child.display = child is self.panel
            self._mark_tabs()
            self.panel.show(self.view)
            self.panel.take_focus()
