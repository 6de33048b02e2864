"""The Textual app: its screens, its keys, and how it opens and closes."""

from __future__ import annotations

import asyncio
import gc
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from textual import work
from textual.app import SystemCommand
from textual.binding import Binding
from textual.screen import Screen

import birt_engine
from birt_engine import Control, InputError, config
from birt_engine.common import HAND_OVER, is_hang_up, stopping_on_signals
from birt_tui.app import themes
from birt_tui.app.base import BaseApp, checked_run
from birt_tui.app.home import HomeScreen
from birt_tui.app.preferences import read_preference, save_preference
from birt_tui.app.terminal import reserving_terminal
from birt_tui.app.terminal_graphics import ask_terminal
from birt_tui.console.output import AFTER_SIGNAL, BAD_INPUT, FAILED_RUN, tell

if TYPE_CHECKING:
    from birt_engine import Preset
    from birt_engine.config import Draft
    from birt_engine.runs import Run

_ALLOCATIONS_PER_COLLECTION = 20_000  # Python's 700 has it collect many times in each redraw
_QUEUE_SECONDS = 1.0
_QUIT_CAUSE = "Stopped by quitting the app."
# While the user reads the first screen, these load one by one, with keys answered in between.
_LOADED_FIRST = (
    "pydantic.main",
    "birt_engine.config.schema.common",
    "birt_engine.runs.folder",
    "birt_engine.training.plan",
    "birt_engine.studies.queue.watching",
    "birt_engine.studies.queue.api",
)
_LOADED_AHEAD = (
    "birt_tui.app.presets.screen",
    "birt_tui.app.runs.history.screen",
    "numpy",
    "birt_tui.app.models.teaching.learn",
    "birt_tui.app.models.listing",
)


def _on_demand(module: str, name: str) -> Callable[[], Screen[None]]:
    """The first screen waits for no other, nor for the engine and the plotting library."""
    return lambda: getattr(import_module(f"birt_tui.app.{module}"), name)()


def _mode_key(key: str, mode: str, title: str, purpose: str) -> Binding:
    tooltip = f"Go to {title}, {purpose}"
    return Binding(key, f"switch_mode('{mode}')", title, show=False, tooltip=tooltip)


class BirtApp(BaseApp):
    TITLE = "birt-tui"
    CSS_PATH = "app.tcss"
    NOTIFICATION_TIMEOUT = 3
    MODES: ClassVar = {
        "home": HomeScreen,
        "presets": _on_demand("presets.screen", "PresetsScreen"),
        "run": _on_demand("runs.screen", "RunScreen"),
        "history": _on_demand("runs.history.screen", "HistoryScreen"),
        "models": _on_demand("models.listing", "ModelsScreen"),
        "queue": _on_demand("queue.screen", "QueueScreen"),
    }
    BINDINGS: ClassVar = [
        Binding("f1,question_mark", "help", "Help", key_display="f1", tooltip="List every key"),
        _mode_key("f2", "presets", "Presets", "to edit one and start it"),
        _mode_key("f3", "run", "Run", "to watch the open run"),
        _mode_key("f4", "history", "History", "to see all runs and sweeps"),
        _mode_key("f5", "home", "Start", "the first screen"),
        _mode_key("f6", "models", "Models", "to use and correct your models"),
        _mode_key("f7", "queue", "Queue", "to see what trains and what waits"),
        Binding("ctrl+t", "toggle_dark", "Light or dark", show=False, tooltip="Switch the theme"),
        Binding("ctrl+q", "quit", "Quit", priority=True, tooltip="Quit"),
        Binding("q,ctrl+c", "quit", "Quit", show=False, tooltip="Quit"),
    ]

    def __init__(
        self,
        start: Run | None = None,
        watch: Run | None = None,
        screen: Callable[[], Screen[None]] | None = None,
        device: str | None = None,
        deadline: float | None = None,
    ) -> None:
        """`device` and `deadline` are for the run to `start`."""
        super().__init__(start or watch)
        self._start = start and partial(self.submit, start, False, device, deadline)
        self._first_screen = screen
        self._is_asking_to_quit = False
        self.animation_level = "none"  # every frame would be taken from training
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        self.theme = (self.get_theme(read_preference("theme")) or themes.DARK).name

    async def on_mount(self) -> None:
        self.theme_changed_signal.subscribe(
            self, lambda theme: save_preference("theme", theme.name)
        )
        self.set_interval(0.25, self._exit_once_halted)
        first_mode = "models" if self._first_screen else "home"
        await self.switch_mode("run" if self.shown_run else first_mode)
        if self._start:
            self._start()
        elif self._first_screen:
            await self.push_screen(self._first_screen())
        self.set_timer(0.2, self._load_ahead)

    @work
    async def _load_ahead(self) -> None:
        await self._import(_LOADED_FIRST)
        self.queue.poll()
        self.set_interval(_QUEUE_SECONDS, self.queue.poll)
        if self.current_mode == "home":
            await self._import(_LOADED_AHEAD)

    async def _import(self, modules: Iterable[str]) -> None:
        for module in modules:
            if not self.queue.training:  # two threads must not import one package at once
                import_module(module)
                await asyncio.sleep(0.01)

    def on_unmount(self) -> None:
        self.model_process.close()
        # A crash of the app is no reason to stop its run.
        self.queue.close(HAND_OVER if self.return_code else _QUIT_CAUSE)

    async def _enter(self, mode: str) -> None:
        """At the mode's own screen, whatever was left open over it."""
        await self.switch_mode(mode)
        while len(self.screen_stack) > 1:
            await self.pop_screen()

    async def edit(self, draft: Draft) -> None:
        from birt_tui.app.presets.screen import PresetsScreen

        await self._enter("presets")
        if isinstance(editor := self.screen, PresetsScreen):
            editor.open_draft(draft)

    def show_run(self, run: Run) -> None:
        self.shown_run = run
        self.call_later(self._enter, "run")

    async def show_model(self, run: Run) -> None:
        from birt_tui.app.models.evaluation.screen import ModelScreen

        self.shown_run = run
        await self._enter("run")
        await self.push_screen(ModelScreen(run))

    async def show_versions(self, model: str) -> None:
        from birt_tui.app.models.manage import ManageScreen

        await self._enter("models")
        await self.push_screen(ManageScreen(model))

    async def show_table(self, sweep: str | None, runs: list[Run]) -> None:
        from birt_tui.app.studies.sweep_screen import SweepScreen

        await self._enter("history")
        await self.push_screen(SweepScreen(sweep, runs))

    def _exit_once_halted(self) -> None:
        if self.queue.halt_cause and not self.queue.training:
            self.exit()

    async def action_quit(self) -> None:
        if not (self._is_asking_to_quit or self.queue.halt_cause):
            self._is_asking_to_quit = True
            self._ask_to_quit()

    @work
    async def _ask_to_quit(self) -> None:
        from birt_tui.app.queue.quitting import quit_question

        losses = []
        if self.draft and self.draft.changes:
            losses.append(f"Your unsaved edits to {self.draft.title} will be lost.")
        for model in (model for model, edits in self.staged_edits.items() if edits):
            losses.append(f"Your edits to the model {model} are not applied, and will be lost.")
        question = quit_question(self.queue.own_runs, losses)
        if answer := await self.push_screen_wait(question) if question else "y":
            self.draft = None
            if answer == "s":
                self.queue.stop(self.queue.own_runs)
            self.queue.halt(_QUIT_CAUSE if answer == "s" else HAND_OVER)
            self._exit_once_halted()
        self._is_asking_to_quit = False

    def action_help(self) -> None:
        from birt_tui.app.help import HelpScreen

        self.push_screen(HelpScreen())

    def action_toggle_dark(self) -> None:
        self.theme = (themes.LIGHT if self.current_theme.dark else themes.DARK).name

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        """Whatever a key can do here, the palette can too."""
        commands = {}
        for node, binding, enabled, _ in screen.active_bindings.values():
            if enabled and binding.tooltip and type(node).__module__.startswith("birt_tui"):
                hint = f"{binding.tooltip} ({self.get_key_display(binding)})"
                commands[binding.action] = SystemCommand(
                    binding.description,
                    hint,
                    partial(self.call_later, self.run_action, binding.action, node),
                )
        yield from commands.values()
        yield from (c for c in super().get_system_commands(screen) if c.title != "Maximize")


def launch(
    start: Preset | Run | None = None,
    watch: Run | None = None,
    control: Control | None = None,
    device: str | None = None,
    screen: Callable[[], Screen[None]] | None = None,
) -> int:
    """Open the app on `start`, which trains, on `watch` or on `screen`. Gives the exit status."""
    run = _ready(start) if start else None
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    ask_terminal()
    app = BirtApp(run, watch, screen, device, control.deadline if control else None)

    def halt(cause: str) -> None:
        app.queue.halt(HAND_OVER if is_hang_up(signals) else cause)

    with stopping_on_signals(halt) as signals, reserving_terminal():
        try:
            app.run()
        finally:
            app.queue.close(HAND_OVER)
            _save_unsaved_edits(app.draft)
    if app.queue.own_runs and app.queue.halt_cause == HAND_OVER:
        tell("The work goes on. To see it, open the app again, or run `birt-tui queue`.")
    if signals:
        return AFTER_SIGNAL + signals[0]
    return (run and _exit_status(run, app)) or app.return_code or 0


def _exit_status(run: Run, app: BirtApp) -> int:
    """Of the run that the command was given."""
    from birt_tui.console.headless import HELD_BACK

    if failure := app.queue.failure_of(run):
        tell(failure)
        return BAD_INPUT if isinstance(app.queue.errors[run.path], InputError) else FAILED_RUN
    with suppress(InputError):  # it may have been deleted
        summary = birt_engine.open_run(run.path).summary()
        if summary.status in ("failed", "diverged"):
            tell(summary.cause or summary.status)
            return FAILED_RUN
        return HELD_BACK if summary.held_back else 0
    return 0


def _ready(start: Preset | Run) -> Run:
    if isinstance(start, birt_engine.Preset):
        return checked_run(start)
    if start.summary().status != "paused":  # then it goes on in the process that holds it
        start.refuse_if_live()
    return start


def _save_unsaved_edits(draft: Draft | None) -> None:
    """After a signal nobody could be asked about unsaved edits, so they become a preset."""
    if draft and draft.changes:
        with suppress(InputError):
            file = draft.save_as(config.free_name(draft.title, "unsaved"))
            tell(f"Your unsaved edits are in {file.path}.")
