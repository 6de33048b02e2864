"""The runs that this app trains: one at a time, all on one worker thread.

The first screen imports this, so it imports the engine's names only as they are used.
"""

from __future__ import annotations

import asyncio
import gc
import importlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

import birt_engine
from birt_engine import Control, InputError, runs

if TYPE_CHECKING:
    from birt_engine import RunSummary
    from birt_engine.runs import Run
    from birt_engine.runs import events as ev

QUIT_CAUSE = "Stopped by quitting the app."


@dataclass
class Job:
    run: Run
    control: Control = field(default_factory=Control)
    device: str | None = None
    summary: RunSummary | None = None
    error: Exception | None = None  # why the engine gave no summary
    _images_done: int = 0
    _total_images: int = 0

    @property
    def progress(self) -> float:
        return self._images_done / self._total_images if self._total_images else 0.0

    @property
    def failure(self) -> str | None:
        if self.error:
            is_worded = isinstance(self.error, InputError)
            return str(self.error) if is_worded else f"{type(self.error).__name__}: {self.error}"
        if self.summary and self.summary.status in ("failed", "diverged"):
            return self.summary.cause
        return None

    def train(self) -> None:
        try:
            self.summary = birt_engine.resume(
                self.run, on_event=self._follow, control=self.control, device=self.device
            )
        except Exception as error:
            self.error = error.with_traceback(None)
            _leave_queue(self.run, "failed", self.failure)
        gc.collect()  # frees the device's memory here, and not later on the app's thread

    def _follow(self, event: ev.Event) -> None:
        if event.kind == "loading":
            _load_torch()
        elif event.kind == "prepared":
            self._total_images = event.total_images
        elif event.kind == "steps":
            self._images_done += event.images


@cache
def _load_torch() -> None:
    importlib.import_module("birt_engine.training.session")
    gc.collect()
    gc.freeze()  # or every full collection would walk torch's objects, and delay a key


def _leave_queue(run: Run, status: ev.Status, cause: str | None) -> None:
    """A run that waited to be resumed keeps the status that it had."""
    with suppress(InputError, OSError):
        if run.summary().status == "queued":
            runs.set_status(run, status, cause)


class TrainingQueue:
    def __init__(self) -> None:
        self.active: Job | None = None
        self.waiting: list[Job] = []
        self.ended: dict[str, Job] = {}
        self.halt_cause: str | None = None
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="training")

    def job_of(self, run: Run) -> Job | None:
        jobs = [self.active, *self.waiting]
        return next((job for job in jobs if job and job.run.path == run.path), None)

    def add(self, job: Job) -> None:
        self.ended.pop(job.run.id, None)
        self.waiting.append(job)

    def take_next(self) -> Job | None:
        if self.active or self.halt_cause or not self.waiting:
            return None
        self.active = self.waiting.pop(0)
        return self.active

    async def train(self, job: Job) -> None:
        await asyncio.wrap_future(self._thread.submit(job.train))
        self.active, self.ended[job.run.id] = None, job

    @property
    def runs(self) -> list[Run]:
        return [job.run for job in [self.active, *self.waiting] if job]

    def holds(self, run: Run) -> bool:
        return self.job_of(run) is not None

    def failure_of(self, run: Run) -> str | None:
        return job.failure if (job := self.ended.get(run.id)) else None

    def seconds_left(self, runs: list[Run]) -> float | None:
        return None

    def pause(self, runs: list[Run]) -> None:
        for job in filter(None, map(self.job_of, runs)):
            job.control.pause()

    def proceed(self, runs: list[Run]) -> None:
        for job in filter(None, map(self.job_of, runs)):
            job.control.proceed()

    def stop(self, job: Job | list[Run]) -> None:
        if isinstance(job, list):
            for each in filter(None, map(self.job_of, reversed(job))):
                self.stop(each)
        elif job is self.active:
            job.control.stop()
        elif job in self.waiting:
            self.waiting.remove(job)
            _leave_queue(job.run, "stopped", "Taken off the queue.")

    def halt(self, cause: str) -> None:
        """Stop the active run and begin no other. Only flags change, so a signal may call it."""
        self.halt_cause = self.halt_cause or cause
        if self.active:
            self.active.control.stop(self.halt_cause)

    def close(self) -> None:
        """Wait until the active run has saved, and leave no run queued."""
        self.halt(QUIT_CAUSE)
        self._thread.shutdown()
        for job in filter(None, [self.active, *self.waiting]):
            _leave_queue(job.run, "stopped", "The app closed before its turn.")
        self.waiting.clear()

    def status_of(self, run: Run, recorded: ev.Status) -> str:
        """The log is behind a run that is starting, and ahead of a thread that is still ending."""
        if (job := self.job_of(run)) is None:
            ended = self.ended.get(run.id)
            was_unrecorded = ended and ended.failure and recorded in ("interrupted", "queued")
            return "failed" if was_unrecorded else recorded
        if job is not self.active:
            return "queued"
        if job.control.stop_cause:
            return "stopping"
        if job.control.pause_requested:
            return "paused" if recorded == "paused" else "pausing"
        return "running"
