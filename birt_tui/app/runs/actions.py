"""The keys that pause, stop, resume and open a run, on its own screen and in the history."""

from textual import work

from birt_engine import InputError
from birt_engine.config import Draft
from birt_engine.runs import Run
from birt_tui.app.base_screen import MainScreen
from birt_tui.app.studies.training_queue import Job
from birt_tui.app.widgets.dialogs import Question
from birt_tui.descriptions import RESUMABLE


class RunActionsScreen(MainScreen):
    def selected_run(self) -> tuple[Run, str] | None:
        """The run that the keys act on, and its status."""
        raise NotImplementedError

    @property
    def job(self) -> Job | None:
        selected = self.selected_run()
        return self.app.queue.job_of(selected[0]) if selected else None

    def possible_actions(self) -> dict[str, bool]:
        selected, job = self.selected_run(), self.job
        is_training = job is not None and job is self.app.queue.active
        can_steer = is_training and job is not None and not job.control.stop_cause
        is_paused = job is not None and job.control.pause_requested
        return {
            "pause": can_steer and not is_paused,
            "proceed": can_steer and is_paused,
            "stop": can_steer or (job is not None and not is_training),
            "resume": job is None and selected is not None and selected[1] in RESUMABLE,
            "edit": selected is not None and not selected[0].record.model,
            "use": selected is not None and selected[1] == "finished",
        }

    def action_pause(self) -> None:
        if job := self.job:
            job.control.pause()
            self.tick()

    def action_proceed(self) -> None:
        if job := self.job:
            job.control.proceed()
            self.tick()

    @work
    async def action_stop(self) -> None:
        if job := self.job:
            fate = "is saved" if job is self.app.queue.active else "leaves the queue"
            facts = [f"It {fate}, and you can resume it later."]
            question = Question(f"Stop {job.run.record.name}?", facts, {"y": "Stop"})
            if await self.app.push_screen_wait(question):
                self.app.queue.stop(job)
                self.tick()

    def action_resume(self) -> None:
        if selected := self.selected_run():
            try:
                selected[0].refuse_if_live()
            except InputError as error:
                self.app.refuse(error)
            else:
                self.app.submit(Job(selected[0]))
                self.tick()

    def action_use(self) -> None:
        if selected := self.selected_run():
            self.app.call_later(self.app.show_model, selected[0])

    def action_edit(self) -> None:
        if selected := self.selected_run():
            self.app.call_later(self.app.edit, Draft.of_preset(selected[0].preset))
