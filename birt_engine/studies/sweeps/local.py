"""Training a sweep's runs on this machine."""

import time
from collections.abc import Callable, Mapping, Sequence

from birt_engine.common.control import Control
from birt_engine.studies.sweeps.members import (
    Member,
    dequeue,
    enqueue,
    mark,
    needs_training,
    status_of,
)
from birt_engine.studies.sweeps.worker import Worker

_POLL_SECONDS = 0.1
_STOP_GRACE_SECONDS = 60.0


def train_locally(
    members: Sequence[Member],
    worker_command: Sequence[str],
    environments: Sequence[Mapping[str, str]],
    control: Control,
    on_poll: Callable[[], None],
) -> None:
    """Give each unsettled run one try, with one worker for each environment."""
    waiting = [member for member in members if needs_training(member.run)]
    workers: dict[int, Worker] = {}
    try:
        enqueue(member.run for member in waiting)
        while not control.stop_cause and (waiting or workers):
            for slot, environment in enumerate(environments):
                if slot in workers and workers[slot].busy:
                    continue
                if slot in workers and not _ended_well(workers[slot]):
                    _retire(workers.pop(slot), control)  # a CUDA error outlasts its run
                if not control.stop_cause and (member := _take_next(waiting)):
                    if slot not in workers:
                        workers[slot] = Worker(worker_command, environment)
                    workers[slot].begin(member)
                elif slot in workers:
                    _retire(workers.pop(slot), control)
            on_poll()
            time.sleep(_POLL_SECONDS)
    finally:
        cause = control.stop_cause or "Stopped because its sweep ended."
        for worker in workers.values():
            worker.stop(cause)
        dequeue((member.run for member in waiting), cause)
        for worker in workers.values():
            _retire(worker, control)


def _take_next(waiting: list[Member]) -> Member | None:
    """A run that another process is training waits, in case that one leaves it unfinished."""
    for member in list(waiting):
        if not member.run.is_live:
            waiting.remove(member)
            if needs_training(member.run):
                return member
    return None


def _ended_well(worker: Worker) -> bool:
    assert worker.member
    return worker.alive and status_of(worker.member.run) == "finished"


def _retire(worker: Worker, control: Control) -> None:
    """End the process, and account for a run that it left without a word."""
    assert worker.member
    ending, run = worker.close(_STOP_GRACE_SECONDS), worker.member.run
    if control.stop_cause:
        dequeue([run], control.stop_cause)
    elif (status := status_of(run)) in ("queued", "interrupted"):
        mark(run, "failed" if status == "queued" else "interrupted", ending)
