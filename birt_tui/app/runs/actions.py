"""The keys that pause, stop, resume and open a run, whichever process trains it."""

from textual import work

from birt_engine.config import Draft
from birt_engine.runs import Run
from birt_tui.app.base_screen import MainScreen
from birt_tui.app.widgets.dialogs import Question
from birt_tui.descriptions import RESUMABLE


class RunActionsScreen(MainScreen):
    def selected_run(self) -> tuple[Run, str] | None:
        """The run that the keys act on, and its status."""
        raise NotImplementedError

    def possible_actions(self) -> dict[str, bool]:
        if (selected := self.selected_run()) is None:
            return dict.fromkeys(("pause", "proceed", "stop", "resume", "edit", "use"), False)
        run, status = selected
        is_held = self.app.queue.holds(run)
        return {
            "pause": status == "running" or (status == "queued" and is_held),
            "proceed": status in ("pausing", "paused"),
            "stop": status in ("running", "pausing", "paused", "queued"),
            "resume": status in RESUMABLE and not is_held,
            "edit": not run.record.model,
            "use": status == "finished",
        }

    def action_pause(self) -> None:
        if selected := self.selected_run():
            self.app.queue.pause([selected[0]])

    def action_proceed(self) -> None:
        if selected := self.selected_run():
            self.app.queue.proceed([selected[0]])

    def action_stop(self) -> None:
        if selected := self.selected_run():
            run, status = selected
            fate = "leaves the queue" if status == "queued" else "is saved"
            self.ask_to_stop([run], run.record.name, f"It {fate}, and you can resume it later.")

    @work
    async def ask_to_stop(self, runs: list[Run], what: str, fact: str) -> None:
        if await self.app.push_screen_wait(Question(f"Stop {what}?", [fact], {"y": "Stop"})):
            self.app.queue.stop(runs)

    def action_resume(self) -> None:
        if selected := self.selected_run():
            self.app.submit(selected[0])

    def action_use(self) -> None:
        if selected := self.selected_run():
            self.app.call_later(self.app.show_model, selected[0])

    def action_edit(self) -> None:
        if selected := self.selected_run():
            self.app.call_later(self.app.edit, Draft.of_preset(selected[0].preset))
