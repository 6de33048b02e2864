"""The app's link to the queue: a fresh copy of its rows, and the thread that trains.

One thread makes all changes to the queue, in order, so no key waits for its lock. The first screen
imports this, so it imports the engine's names only as they are used.
"""

from __future__ import annotations

import gc
import importlib
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import birt_engine
from birt_engine import Control, InputError
from birt_engine.studies import queue

if TYPE_CHECKING:
    from birt_engine import RunSummary
    from birt_engine.common import Request
    from birt_engine.runs import Run
    from birt_engine.runs import events as ev


class QueueClient:
    def __init__(self, on_change: Callable[[], object]) -> None:
        """`on_change` is called on another thread."""
        self.rows: list[queue.Row] = []
        self.is_read = False  # until then the engine may not be imported
        self.training: Run | None = None  # on this app's own thread
        self.submitted: dict[Path, Run] = {}  # by this app, until they end
        self.errors: dict[Path, Exception] = {}  # why the engine gave no summary of a run
        self.news: deque[tuple[Run, RunSummary] | InputError] = deque()  # endings and refusals
        self.halt_cause: str | None = None
        self._on_change = on_change
        self._control = Control()
        self._arriving: dict[Path, Run] = {}  # submitted, and not yet among the rows
        self._rows_by_path: dict[Path, queue.Row] = {}
        self._watcher: queue.Watcher | None = None
        self._latest: Future[None] | None = None
        self._last_fault = ""
        self._editor = ThreadPoolExecutor(1, "queue")
        self._trainer = ThreadPoolExecutor(1, "training")

    @property
    def runs(self) -> list[Run]:
        """All that train or wait, in order."""
        own = {self.training.path: self.training} if self.training else {}
        return list(({row.run.path: row.run for row in self.rows} | own | self._arriving).values())

    @property
    def own_runs(self) -> list[Run]:
        """Those that this app submitted."""
        return list((self.submitted | self._arriving).values())

    def row_of(self, run: Run) -> queue.Row | None:
        return self._rows_by_path.get(run.path)

    def holds(self, run: Run) -> bool:
        return self.is_arriving(run) or self._is_own(run) or run.path in self._rows_by_path

    def is_arriving(self, run: Run) -> bool:
        return run.path in self._arriving

    def _is_own(self, run: Run) -> bool:
        return (own := self.training) is not None and own.path == run.path

    def status_of(self, run: Run, recorded: ev.Status) -> str:
        """The log is behind a run that is starting, and ahead of a process that is still ending."""
        if row := self.row_of(run):
            return row.status
        if self.holds(run):
            return "running" if self._is_own(run) else "queued"
        was_unrecorded = run.path in self.errors and recorded in ("interrupted", "queued")
        return "failed" if was_unrecorded else recorded

    def failure_of(self, run: Run) -> str | None:
        return queue.describe_failure(error) if (error := self.errors.get(run.path)) else None

    def seconds_left(self, runs: Sequence[Run]) -> float | None:
        """Until the last of these ends."""
        rows = filter(None, map(self.row_of, runs))
        return max((row.ends_in for row in rows if row.ends_in is not None), default=None)

    def start(self, run: Run, device: str | None = None, deadline: float | None = None) -> None:
        """On the app's own thread if its turn has come, and otherwise later, in a worker."""

        def add() -> None:
            queue.steer([run], "proceed")
            may_take = not (self.training or self.halt_cause)
            if queue.add_runs([run], device, deadline=deadline, take=may_take):
                self.training, self._control = run, Control()
                self._trainer.submit(self._train, run)

        self._submit([run], add)

    def add(self, runs: Sequence[Run], jobs: int | None) -> None:
        self._submit(runs, partial(queue.add_runs, runs, jobs=jobs))

    def _submit(self, runs: Sequence[Run], add: Callable[[], object]) -> None:
        def change() -> None:
            try:
                add()
                self.submitted = self.submitted | {run.path: run for run in runs}
                self._refresh()
            except Exception as error:
                self.errors |= dict.fromkeys((run.path for run in runs), error)
                raise
            finally:
                for run in runs:
                    self._arriving.pop(run.path, None)

        for run in runs:
            self._arriving[run.path] = run
            self.errors.pop(run.path, None)
        self._change(change)

    def stop(self, runs: Sequence[Run]) -> None:
        self._steer(runs, "stop")

    def pause(self, runs: Sequence[Run]) -> None:
        self._steer(runs, "pause")

    def proceed(self, runs: Sequence[Run]) -> None:
        self._steer(runs, "proceed")

    def _steer(self, runs: Sequence[Run], request: Request) -> None:
        if any(map(self._is_own, runs)):  # even if the disk is full
            self._control.obey(request)
        self._change(partial(queue.steer, runs, request))

    def move(self, run: Run, by: int = 0, at_once: bool = False) -> None:
        self._change(partial(queue.move_runs, run, by=by, at_once=at_once))

    def poll(self) -> None:
        if self._latest is None or self._latest.done():
            self._change(None)

    def _change(self, change: Callable[[], object] | None) -> None:
        def apply() -> None:
            try:
                if change:
                    change()
                self._refresh()
            except Exception as error:  # nobody reads this thread's future
                if change or str(error) != self._last_fault:  # or every poll would say it again
                    refusal = InputError("The queue failed", queue.describe_failure(error))
                    self.news.append(error if isinstance(error, InputError) else refusal)
                self._last_fault = str(error)
            if change or self.news:
                self._on_change()

        if self._watcher is None:  # on this thread, as two must not import one package at once
            self._watcher, _ = queue.Watcher(), queue.add_runs
        with suppress(RuntimeError):  # the app has closed
            self._latest = self._editor.submit(apply)

    def _refresh(self) -> None:
        assert self._watcher
        rows = self._watcher.poll()
        self.rows, self._rows_by_path = rows, {row.run.path: row for row in rows}
        self.is_read = True
        ended = [run for run in self.submitted.values() if not self.holds(run)]
        self.submitted = {path: run for path, run in self.submitted.items() if run not in ended}
        for run in ended:
            with suppress(InputError):  # it was deleted
                self.news.append((run, birt_engine.open_run(run.path).summary()))

    def _train(self, run: Run) -> None:
        if self.halt_cause:
            self._control.stop(self.halt_cause)
        try:
            queue.train_taken(run, self._control, _follow)
        except Exception as error:
            self.errors[run.path] = error.with_traceback(None)
        gc.collect()  # frees the device's memory here, and not later on the app's thread
        self.training = None
        self._change(lambda: None)

    def halt(self, cause: str) -> None:
        """End the app's own training. Only flags change, so a signal handler may call it."""
        self.halt_cause = self.halt_cause or cause
        self._control.stop(cause)

    def close(self, cause: str) -> None:
        """Wait until every change is made, and the app's own run has saved."""
        self.halt(cause)
        self._editor.shutdown()
        self._trainer.shutdown()


def _follow(event: ev.Event) -> None:
    if event.kind == "loading":
        _load_torch()


@cache
def _load_torch() -> None:
    importlib.import_module("birt_engine.training.session")
    gc.collect()
    gc.freeze()  # or every full collection would walk torch's objects, and delay a key
