"""The part of the app that screens call. It holds the link to the queue."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from textual import work
from textual.app import App
from textual.notifications import SeverityLevel

from birt_engine import InputError, runs
from birt_engine.common import printable
from birt_engine.studies import queue
from birt_tui.app.background import in_background
from birt_tui.app.job_process import JobProcess
from birt_tui.app.models.staged_edits import StagedEdits
from birt_tui.app.queue.client import QueueClient

if TYPE_CHECKING:
    from birt_engine import Preset, RunSummary
    from birt_engine.config import Draft
    from birt_engine.runs import Run

_LONG_SECONDS = 10


def checked_run(preset: Preset) -> Run:
    """A new run, unless it would be refused."""
    queue.check_preset(preset)
    return runs.Run.create(preset)


def _ending(summary: RunSummary) -> str:
    is_unused = summary.model is not None and summary.status == "finished" and not summary.in_use
    return "finished, but is not in use" if is_unused else summary.status


class BaseApp(App[None]):
    def __init__(self, shown_run: Run | None) -> None:
        super().__init__()
        self.queue = QueueClient(on_change=partial(self.call_later, self.follow_queue))
        self.model_process = JobProcess()
        self.shown_run = shown_run
        self._is_starting = False
        self._run_to_show: Run | None = None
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
            self.submit(await in_background(make_run))
        except InputError as error:
            self.refuse(error)
            return False
        finally:
            self._is_starting = False
        return True

    def submit(
        self, run: Run, show: bool = True, device: str | None = None, deadline: float | None = None
    ) -> None:
        """Start or resume one run: on the app's own thread if it need not wait for a device."""
        import_module("birt_tui.app.runs.screen")  # or two threads might import NumPy at once
        self._run_to_show = run if show else None
        self.queue.start(run, device, deadline)

    def submit_all(self, runs: list[Run], jobs: int | None = None) -> None:
        """A sweep's runs, for worker processes."""
        if runs and not self.queue.training:
            self.shown_run = runs[0]
        self.queue.add(runs, jobs)

    def follow_queue(self) -> None:
        """Show what the last change to the queue led to, and tell of the runs that have ended."""
        while self.queue.news:
            if isinstance(news := self.queue.news.popleft(), InputError):
                self.refuse(news)
            else:
                self._tell_of_ending(*news)
        if (run := self._run_to_show) and not self.queue.is_arriving(run):
            self._run_to_show = None
            self._show_submitted(run)
        if self.screen_stack and (tick := getattr(self.screen, "tick", None)):
            self.screen.call_later(tick)  # in its turn, as it may not be composed yet

    def _show_submitted(self, run: Run) -> None:
        blocked = {row.id: place for place, row in enumerate(self.queue.rows) if row.is_blocked}
        if ahead := blocked.get(run.id):
            waits = f"{run.record.name} waits in the queue, with {ahead} ahead of it."
            self.tell(f"{waits} To move it or start it now, press f7.")
        else:
            self.show_run(run)

    def _tell_of_ending(self, run: Run, summary: RunSummary) -> None:
        is_shown = self.shown_run is not None and self.shown_run.path == run.path
        if not (is_shown and self.current_mode == "run"):
            has_failed = summary.status in ("failed", "diverged")
            if failure := self.queue.failure_of(run) or (has_failed and summary.cause):
                self.tell(failure, f"{summary.name} failed", "error")
            elif not summary.sweep and summary.status != "stopped":
                self.tell(f"{summary.name} has {_ending(summary)}.")
