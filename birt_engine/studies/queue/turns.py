"""One process's turn at a queued run: a worker's, the app's, or a foreground command's."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from birt_engine.common.control import HAND_OVER, Control, stopping_on_signals
from birt_engine.common.errors import InputError
from birt_engine.common.processes import released
from birt_engine.common.progress import Progress
from birt_engine.models.execution import resume
from birt_engine.runs.events import Event
from birt_engine.runs.folder import Run
from birt_engine.runs.recorder import EventSink
from birt_engine.runs.summary import RunSummary
from birt_engine.studies.queue.devices import as_torch_sees, capacity_for
from birt_engine.studies.queue.state import Entry, editing_queue, read_queue


def train_taken(run: Run, control: Control, on_event: EventSink | None = None) -> RunSummary:
    """Train a run that this process has taken from the queue, and then give up its device."""
    is_claimed = False

    def follow(event: Event) -> None:
        nonlocal is_claimed
        if not is_claimed:  # until now, a request could not be sent to the run itself
            is_claimed = True
            if (entry := read_queue().find(run.path)) and entry.request:
                control.obey(entry.request)
        if on_event:
            on_event(event)

    device, summary, failure = None, None, "Its process was interrupted."
    try:
        if entry := read_queue().find(run.path):
            device = as_torch_sees(entry.device or "", entry.asked_device)
            control.deadline = entry.deadline
        summary = resume(run, on_event=follow, control=control, device=device)
    except Exception as error:
        failure = describe_failure(error)
        raise
    finally:
        _end_turn(run, summary, failure)
        _free_device_memory()
    return summary


def describe_failure(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _end_turn(run: Run, summary: RunSummary | None, failure: str) -> None:
    # On a full disk the entry stays until this process has exited.
    with suppress(InputError, OSError), editing_queue() as queue:
        if not (entry := queue.find(run.path)):
            return
        if summary and summary.progress:
            for other in (each for each in queue.entries if each.encoding == entry.encoding):
                other.encoding_seconds = 0.0
        if summary and summary.cause == HAND_OVER:
            queue.put_back(entry)
            return
        queue.drop(entry, failure, "failed")
        if summary and summary.status == "finished" and entry.experiment:
            queue.measured[entry.experiment] = summary.seconds


def _free_device_memory() -> None:
    """The next run on this GPU may be another process's."""
    gc.collect()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.empty_cache()


def train_in_worker(path: Path, _: Progress) -> bool:
    """Says whether the run finished. At a shutdown, or if the dispatcher dies, it is put back."""
    control = Control()
    released.add_done_callback(lambda _: control.stop(HAND_OVER))
    with stopping_on_signals(lambda _: control.stop(HAND_OVER)):
        return train_taken(Run(path), control).status == "finished"


@contextmanager
def in_foreground(run: Run, device: str | None = None) -> Iterator[None]:
    """A command trains `run` without waiting. The queue lists it, and leaves its device alone."""
    is_listed = False
    with suppress(InputError, OSError), editing_queue() as queue:  # training says what is wrong
        earlier = queue.find(run.path)
        if not (run.is_live or (earlier and earlier.owner and earlier.owner.is_running())):
            asked = device or run.preset.runtime.device
            entry = Entry(path=run.path, asked_device=asked, capacity=capacity_for(asked, 1))
            entry.foreground = is_listed = True
            entry.take(next(iter(entry.capacity)), os.getpid())
            queue.entries = [entry, *(each for each in queue.entries if each is not earlier)]
    try:
        yield
    finally:
        if is_listed:
            _end_turn(run, None, "It could not start.")
