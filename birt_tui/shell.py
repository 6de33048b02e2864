"""What screens ask of the app. It owns the training thread, which so outlives every screen."""

from textual import work
from textual.app import App
from textual.notifications import SeverityLevel

from birt_engine import InputError, Preset
from birt_engine.preset.editing import Draft
from birt_engine.runs.folder import Run
from birt_engine.text import printable
from birt_tui.training_queue import Job, TrainingQueue

_ERROR_SECONDS = 10


class Shell(App[None]):
    def __init__(self, shown_run: Run | None) -> None:
        super().__init__()
        self.queue = TrainingQueue()
        self.shown_run = shown_run
        self.draft: Draft | None = None

    def tell(self, message: str, title: str = "", severity: SeverityLevel = "information") -> None:
        """A notification in which users' text stays text."""
        lines = "\n".join(map(printable, message.splitlines()))
        timeout = _ERROR_SECONDS if severity == "error" else None
        self.notify(lines, title=printable(title), severity=severity, timeout=timeout, markup=False)

    def refuse(self, error: InputError) -> None:
        self.tell(error.message, error.title, "error")

    def show_run(self, run: Run) -> None:
        self.shown_run = run
        self.switch_mode("run")

    async def edit_copy(self, preset: Preset) -> None:
        raise NotImplementedError

    def submit(self, job: Job) -> None:
        self.queue.add(job)
        if self.queue.active:
            ahead = len(self.queue.waiting)
            self.tell(f"{job.run.record.name} waits in the queue, with {ahead} ahead of it.")
        else:
            self.show_run(job.run)  # first, so that two threads never import NumPy at once
            self._train_next()

    def _train_next(self) -> None:
        if job := self.queue.take_next():
            self._train(job)

    @work(group="training")
    async def _train(self, job: Job) -> None:
        await self.queue.train(job)
        is_shown = self.shown_run is not None and self.shown_run.path == job.run.path
        name, is_followed = job.run.record.name, is_shown and bool(self.queue.waiting)
        if is_followed or not (is_shown and self.current_mode == "run"):
            if job.failure:
                self.tell(job.failure, f"{name} failed", "error")
            elif job.summary:
                self.tell(f"{name} has {job.summary.status}.")
        self._train_next()
        if is_followed and self.queue.active:
            self.shown_run = self.queue.active.run
