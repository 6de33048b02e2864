"""What runs within one Slurm job: a run that saves itself and asks to be requeued in time."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from submitit.helpers import DelayedSubmission

from birt_engine.common.control import Control, stopping_on_signals
from birt_engine.models.execution import resume
from birt_engine.runs.folder import Run
from birt_engine.studies.queue.turns import describe_failure
from birt_engine.studies.sweeps.statuses import dequeue, mark, status_of

_POLL_SECONDS = 0.1


class RunJob:
    """submitit calls `checkpoint` from a signal handler, which may interrupt the main thread in
    the middle of a step. So the run trains in another thread, and stops between two steps.
    """

    def __init__(self, requeues_left: int) -> None:
        self._requeues_left = requeues_left
        self._control = Control()
        self._training: Future[None] | None = None

    def __call__(self, path: str) -> None:
        with stopping_on_signals(self._control.stop), ThreadPoolExecutor(1) as thread:
            self._training = thread.submit(self._train, Run(Path(path)))
            self._wait()
        self._training.result()

    def _train(self, run: Run) -> None:
        try:
            resume(run, control=self._control)
        except Exception as error:  # nobody reads the job's output, so the run records it
            dequeue(run, describe_failure(error), "failed")
            raise

    def _wait(self) -> None:
        # Not a blocking wait: the signal handler waits too, and must find no lock held.
        while self._training and not self._training.done():
            time.sleep(_POLL_SECONDS)

    def checkpoint(self, path: str) -> DelayedSubmission | None:
        self._control.stop("Stopped before its Slurm job ended.")
        self._wait()
        run = Run(Path(path))
        if status_of(run) not in ("stopped", "queued"):
            return None
        if not self._requeues_left:
            mark(run, "stopped", "Its Slurm job has used all its requeues. Run the sweep again.")
            return None
        mark(run, "queued")
        return DelayedSubmission(RunJob(self._requeues_left - 1), path)
