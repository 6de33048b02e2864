"""The part of the app that screens call. It owns the training queue, which outlives any screen."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from textual import work
from textual.app import App
from textual.notifications import SeverityLevel

from birt_engine import InputError, runs, training
from birt_engine.common import printable
from birt_tui.app.background import in_background
from birt_tui.app.job_process import JobProcess
from birt_tui.app.models.staged_edits import StagedEdits
from birt_tui.app.studies.training_queue import Job, TrainingQueue

if TYPE_CHECKING:
    from birt_engine import Preset, RunSummary
    from birt_engine.config import Draft
    from birt_engine.runs import Run

_LONG_SECONDS = 10


def checked_run(preset: Preset) -> Run:
    """A queued run, unless its plan shows that it would be refused."""
    training.checked_plan(preset)
    return runs.Run.create(preset)


def _ending(summary: RunSummary) -> str:
    is_unused = summary.model is not None and summary.status == "finished" and not summary.in_use
    return summary.status + ", but is not in use" * is_unused


class BaseApp(App[None]):
    def __init__(self, shown_run: Run | None) -> None:
        super().__init__()
        self.queue = TrainingQueue()
        self.model_process = JobProcess()
        self.shown_run = shown_run
        self._is_starting = False
        self.draft: Draft | None = None
        self.staged_edits: dict[str, StagedEdits] = defaultdict(StagedEdits)  # by model

    def tell(self, message: str, title: str = "", severity: SeverityLevel = "information") -> None:
        """A notification in which users' text stays text."""
        lines = "\n".join(map(printable, message.splitlines()))
        timeout = _LONG_SECONDS if severity == "error" else None
        self.notify(lines, title=printable(title), severity=severity, timeout=timeout, markup=False)

    def announce(self, outcome: str) -> None:
        """Of slow work, which the user may not be watching."""
        self.notify(printable(outcome), timeout=_LONG_SECONDS, markup=False)

    def refuse(self, error: InputError) -> None:
        self.tell(error.message, error.title, "error")

    def show_run(self, run: Run) -> None:
        raise NotImplementedError

    async def show_model(self, run: Run) -> None:
        raise NotImplementedError

    async def show_versions(self, model: str) -> None:
        raise NotImplementedError

    async def show_table(self, sweep: str | None, runs: list[Run]) -> None:
        raise NotImplementedError

    async def edit(self, draft: Draft) -> None:
        raise NotImplementedError

    @work(group="start")
    async def start(self, preset: Preset) -> None:
        await self.start_run(partial(checked_run, preset))

    async def start_run(self, make_run: Callable[[], Run]) -> bool:
        """Make a run on a thread, and queue it. Says whether it was made."""
        if self._is_starting:  # the key was pressed again, during a long survey
            return False
        self._is_starting = True
        try:
            self.submit(Job(await in_background(make_run)))
        except InputError as error:
            self.refuse(error)
            return False
        finally:
            self._is_starting = False
        return True

    def submit(self, run: Run | Job, show: bool = True) -> None:
        job = run if isinstance(run, Job) else Job(run)
        self.queue.add(job)
        if self.queue.active:
            ahead = len(self.queue.waiting)
            self.tell(f"{job.run.record.name} waits in the queue, with {ahead} ahead of it.")
        else:
            if show:
                self.show_run(job.run)
            self.train_next()

    def submit_all(self, runs: list[Run] | list[Job], jobs: int | None = None) -> None:
        """A sweep's, which are watched together."""
        added = [run if isinstance(run, Job) else Job(run) for run in runs]
        for job in added:
            if not self.queue.holds(job.run):
                self.queue.add(job)
        if added and not self.queue.active:
            self.shown_run = added[0].run
        self.train_next()

    def train_next(self) -> None:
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
            elif job.summary and not job.run.record.sweep:
                self.tell(f"{name} has {_ending(job.summary)}.")
        self.train_next()
        if is_followed and self.queue.active:
            self.shown_run = self.queue.active.run
