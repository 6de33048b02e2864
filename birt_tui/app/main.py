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
from birt_tui.app import themes
from birt_tui.app.base import BaseApp, checked_run
from birt_tui.app.home import HomeScreen
from birt_tui.app.preferences import read_preference, save_preference
from birt_tui.app.studies.training_queue import QUIT_CAUSE, Job
from birt_tui.app.terminal import reserving_terminal
from birt_tui.app.terminal_graphics import ask_terminal
from birt_tui.console.output import AFTER_SIGNAL, BAD_INPUT, FAILED_RUN, tell
from birt_tui.signals import stopping_on_signals

if TYPE_CHECKING:
    from birt_engine import Preset
    from birt_engine.config import Draft
    from birt_engine.runs import Run

_ALLOCATIONS_PER_COLLECTION = 20_000  # Python's 700 has it collect many times in each redraw
# While the user reads the first screen, these load one by one, with keys answered in between.
_LOADED_AHEAD = (
    "pydantic.main",
    "birt_engine.config.schema.common",
    "birt_engine.runs.folder",
    "birt_engine.training.plan",
    "birt_tui.app.presets.screen",
    "birt_tui.app.runs.history.screen",
    "numpy",
    "birt_tui.app.models.teaching.learn",
    "birt_tui.app.models.listing",
)


def _on_demand(module: str, name: str) -> Callable[[], Screen[None]]:
    """The first screen waits for no other, nor for the engine and the plotting library."""
    return lambda: getattr(import_module(f"birt_tui.app.{module}"), name)()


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
    }
    BINDINGS: ClassVar = [
        Binding("f1,question_mark", "help", "Help", key_display="f1", tooltip="List every key"),
        Binding("f2", "switch_mode('presets')", "Presets", show=False, tooltip="Edit and start"),
        Binding("f3", "switch_mode('run')", "Run", show=False, tooltip="See the open run"),
        Binding("f4", "switch_mode('history')", "History", show=False, tooltip="See all runs"),
        Binding("f5", "switch_mode('home')", "Start", show=False, tooltip="Learn your own photos"),
        Binding("f6", "switch_mode('models')", "Models", show=False, tooltip="See your models"),
        Binding("ctrl+t", "toggle_dark", "Light or dark", show=False, tooltip="Switch the theme"),
        Binding("ctrl+q", "quit", "Quit", priority=True),
        Binding("q,ctrl+c", "quit", "Quit", show=False),
    ]

    def __init__(
        self,
        start: Run | Job | None = None,
        watch: Run | None = None,
        screen: Callable[[], Screen[None]] | None = None,
    ) -> None:
        first_job = start if start is None or isinstance(start, Job) else Job(start)
        super().__init__(first_job.run if first_job else watch)
        self._first_job, self._first_screen = first_job, screen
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
        if self._first_job:
            self.submit(self._first_job)
        elif self._first_screen:
            await self.push_screen(self._first_screen())
        elif not self.shown_run:
            self.set_timer(0.2, self._load_ahead)

    @work
    async def _load_ahead(self) -> None:
        for module in _LOADED_AHEAD:
            if not self.queue.active:  # two threads must not import one package at once
                import_module(module)
                await asyncio.sleep(0.01)

    def train_next(self) -> None:
        if self.queue.waiting:
            import_module("birt_tui.app.runs.screen")  # or two threads might import NumPy at once
        super().train_next()

    def on_unmount(self) -> None:
        self.model_process.close()
        self.queue.close()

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
        if self.queue.halt_cause and not self.queue.active:
            self.exit()

    async def action_quit(self) -> None:
        if not (self._is_asking_to_quit or self.queue.halt_cause):
            self._is_asking_to_quit = True
            self._ask_to_quit()

    @work
    async def _ask_to_quit(self) -> None:
        from birt_tui.app.widgets.dialogs import Question

        losses = []
        if job := self.queue.active:
            losses.append(f"{job.run.record.name} will be saved and stopped. You can resume it.")
        if waiting := len(self.queue.waiting):
            losses.append(f"Runs in the queue ({waiting}) will be marked as stopped.")
        if self.draft and self.draft.changes:
            losses.append(f"Your unsaved edits to {self.draft.title} will be lost.")
        for model in (model for model, edits in self.staged_edits.items() if edits):
            losses.append(f"Your edits to the model {model} are not applied, and will be lost.")
        question = Question("Quit birt-tui?", losses, {"y": "Quit"})
        answer = await self.push_screen_wait(question) if losses else "y"
        if answer:
            self.draft = None
            self.queue.halt(QUIT_CAUSE)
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
    job = Job(_ready(start), control or Control(), device) if start else None
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    ask_terminal()
    app = BirtApp(job, watch, screen)
    with stopping_on_signals(app.queue.halt) as signals, reserving_terminal():
        try:
            app.run()
        finally:
            app.queue.close()
            _save_unsaved_edits(app.draft)
    if signals:
        return AFTER_SIGNAL + signals[0]
    if job and (job := app.queue.ended.get(job.run.id)) and job.failure:
        tell(job.failure)
        return BAD_INPUT if isinstance(job.error, InputError) else FAILED_RUN
    return app.return_code or 0


def _ready(start: Preset | Run) -> Run:
    if isinstance(start, birt_engine.Preset):
        return checked_run(start)
    start.refuse_if_live()
    return start


def _save_unsaved_edits(draft: Draft | None) -> None:
    """After a signal nobody could be asked about unsaved edits, so they become a preset."""
    if draft and draft.changes:
        with suppress(InputError):
            file = draft.save_as(config.free_name(draft.title, "unsaved"))
            tell(f"Your unsaved edits are in {file.path}.")
