"""The Textual app: its screens, its keys, and how it opens and closes."""

import gc
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from textual import work
from textual.app import SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from birt_engine import Control, InputError, Preset
from birt_engine.preset.editing import Draft, free_name
from birt_engine.runs.folder import Run
from birt_tui import themes
from birt_tui.console.output import AFTER_SIGNAL, BAD_INPUT, FAILED_RUN, tell
from birt_tui.screens.dialogs import Question
from birt_tui.screens.presets import PresetsScreen
from birt_tui.shell import Shell
from birt_tui.signals import stopping_on_signals
from birt_tui.terminal import reserving_terminal
from birt_tui.training_queue import QUIT_CAUSE, Job
from birt_tui.widgets.editor.plan_pane import checked_plan

if TYPE_CHECKING:
    from birt_tui.screens.history import HistoryScreen
    from birt_tui.screens.run import RunScreen

_ALLOCATIONS_PER_COLLECTION = 20_000  # Python's 700 has it collect many times in each redraw


# The first screen does not wait for the other two, nor for their plotting library.
def _run_screen() -> "RunScreen":
    from birt_tui.screens.run import RunScreen

    return RunScreen()


def _history_screen() -> "HistoryScreen":
    from birt_tui.screens.history import HistoryScreen

    return HistoryScreen()


class BirtApp(Shell):
    TITLE = "birt-tui"
    CSS_PATH = "app.tcss"
    NOTIFICATION_TIMEOUT = 3
    MODES: ClassVar = {"presets": PresetsScreen, "run": _run_screen, "history": _history_screen}
    BINDINGS: ClassVar = [
        Binding("f1,question_mark", "help", "Help", key_display="f1", tooltip="List every key"),
        Binding("f2", "switch_mode('presets')", "Presets", show=False, tooltip="Edit and start"),
        Binding("f3", "switch_mode('run')", "Run", show=False, tooltip="See the open run"),
        Binding("f4", "switch_mode('history')", "History", show=False, tooltip="See all runs"),
        Binding("ctrl+t", "toggle_dark", "Light or dark", show=False, tooltip="Switch the theme"),
        Binding("ctrl+q", "quit", "Quit", priority=True),
        Binding("q,ctrl+c", "quit", "Quit", show=False),
    ]

    def __init__(self, first_job: Job | None = None, watch: Run | None = None) -> None:
        super().__init__(first_job.run if first_job else watch)
        self._first_job = first_job
        self._is_asking_to_quit = False
        self.animation_level = "none"  # every frame would be taken from training
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        self.theme = (self.get_theme(themes.remembered_theme()) or themes.DARK).name

    async def on_mount(self) -> None:
        self.theme_changed_signal.subscribe(self, lambda theme: themes.remember_theme(theme.name))
        self.set_interval(0.25, self._exit_once_halted)
        await self.switch_mode("run" if self.shown_run else "presets")
        if self._first_job:
            self.submit(self._first_job)

    def on_unmount(self) -> None:
        self.queue.close()

    async def edit_copy(self, preset: Preset) -> None:
        await self.switch_mode("presets")
        if isinstance(editor := self.screen, PresetsScreen):
            editor.open_draft(Draft.of_preset(preset))

    def _exit_once_halted(self) -> None:
        if self.queue.halt_cause and not self.queue.active:
            self.exit()

    async def action_quit(self) -> None:
        if not (self._is_asking_to_quit or self.queue.halt_cause):
            self._is_asking_to_quit = True
            self._ask_to_quit()

    @work
    async def _ask_to_quit(self) -> None:
        losses = []
        if job := self.queue.active:
            losses.append(f"{job.run.record.name} will be saved and stopped. You can resume it.")
        if waiting := len(self.queue.waiting):
            losses.append(f"Runs in the queue ({waiting}) will be marked as stopped.")
        if self.draft and self.draft.changes:
            losses.append(f"Your unsaved edits to {self.draft.title} will be lost.")
        question = Question("Quit birt-tui?", losses, {"y": "Quit"})
        answer = await self.push_screen_wait(question) if losses else "y"
        if answer:
            self.draft = None
            self.queue.halt(QUIT_CAUSE)
            self._exit_once_halted()
        self._is_asking_to_quit = False

    def action_help(self) -> None:
        from birt_tui.screens.help import HelpScreen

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
) -> int:
    """Open the app, with `start` training or `watch` shown, and give the exit status."""
    if isinstance(start, Preset):
        checked_plan(start)
        start = Run.create(start)
    elif start:
        start.refuse_if_live()
    job = Job(start, control or Control(), device) if start else None
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    app = BirtApp(job, watch)
    with stopping_on_signals(app.queue.halt) as signals, reserving_terminal():
        try:
            app.run()
        finally:
            app.queue.close()
            _rescue(app.draft)
    if signals:
        return AFTER_SIGNAL + signals[0]
    if job and (job := app.queue.ended.get(job.run.id)) and job.failure:
        tell(job.failure)
        return BAD_INPUT if isinstance(job.error, InputError) else FAILED_RUN
    return app.return_code or 0


def _rescue(draft: Draft | None) -> None:
    """After a signal nobody could be asked about unsaved edits, so they become a preset."""
    if draft and draft.changes:
        with suppress(InputError):
            file = draft.save_as(free_name(draft.title, "unsaved"))
            tell(f"Your unsaved edits are in {file.path}.")
