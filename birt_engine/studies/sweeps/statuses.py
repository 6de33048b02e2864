"""The status of a run that waits in the queue or on Slurm, where no process records it."""

from collections.abc import Iterable
from contextlib import suppress

from birt_engine.common.errors import InputError
from birt_engine.runs.events import Status
from birt_engine.runs.folder import Run
from birt_engine.runs.recorder import set_status
from birt_engine.runs.summary import RunSummary

# A diverged run would only diverge again from its checkpoint.
SETTLED: tuple[Status, ...] = ("finished", "diverged")


def summaries_of(runs: Iterable[Run]) -> list[RunSummary]:
    """Without the runs that were deleted in the meantime."""
    summaries = []
    for run in runs:
        with suppress(InputError):
            summaries.append(run.summary())
    return summaries


def status_of(run: Run) -> Status | None:
    """None once the run has been deleted."""
    return next((summary.status for summary in summaries_of([run])), None)


def needs_training(run: Run) -> bool:
    return status_of(run) not in (None, *SETTLED)


def mark(run: Run, status: Status, cause: str | None = None) -> None:
    """Leaves alone a run that has settled, that was deleted, or that some process is training."""
    current = status_of(run)
    if current not in (None, *SETTLED) and (cause or current != status):
        with suppress(InputError, OSError):
            set_status(run, status, cause)


def dequeue(run: Run, cause: str, status: Status = "stopped") -> None:
    """Nothing will train the run after all, so it must not go on listing as queued."""
    if status_of(run) == "queued":
        mark(run, status, cause)
