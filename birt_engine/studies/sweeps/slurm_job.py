"""What runs within one Slurm job: a run that saves itself and asks to be requeued in time."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path

from submitit.helpers import DelayedSubmission

from birt_engine.common.control import Control
from birt_engine.runs.folder import Run
from birt_engine.studies.sweeps.members import mark, status_of
from birt_engine.studies.sweeps.worker import train_member

# Turns `scancel`'s SIGTERM into a call of the function that it is given.
SignalGuard = Callable[[Callable[[str], None]], AbstractContextManager[object]]
_POLL_SECONDS = 0.1


class RunJob:
    """submitit calls `checkpoint` from a signal handler, which may interrupt the main thread in
    the middle of a step. So the run trains in another thread, and stops between two steps.
    """

    def __init__(self, guard: SignalGuard, requeues_left: int) -> None:
        self._guard, self._requeues_left = guard, requeues_left
        self._control = Control()
        self._training: Future[None] | None = None

    def __call__(self, path: str, device: str) -> None:
        with self._guard(self._control.stop), ThreadPoolExecutor(1) as thread:
            self._training = thread.submit(self._train, Path(path), device)
            self._wait()
        self._training.result()

    def _train(self, path: Path, device: str) -> None:
        try:
            train_member(path, device, self._control)
        except Exception as error:  # as when torch cannot be imported on the node
            mark(Run(path), "failed", f"{type(error).__name__}: {error}")
            raise

    def _wait(self) -> None:
        # Not a blocking wait: the signal handler waits too, and must find no lock held.
        while self._training and not self._training.done():
            time.sleep(_POLL_SECONDS)

    def checkpoint(self, path: str, device: str) -> DelayedSubmission | None:
        self._control.stop("Stopped before its Slurm job ended.")
        self._wait()
        run = Run(Path(path))
        if status_of(run) not in ("stopped", "queued"):
            return None
        if not self._requeues_left:
            mark(run, "stopped", "Its Slurm job has used all its requeues. Run the sweep again.")
            return None
        mark(run, "queued")
        return DelayedSubmission(RunJob(self._guard, self._requeues_left - 1), path, device)
