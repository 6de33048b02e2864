"""Giving each of a run's trackers a process, so that none can stop the run or print over it."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from birt_engine.common.errors import InputError
from birt_engine.common.processes import Worker, released
from birt_engine.common.progress import Progress
from birt_engine.runs.events import Noted
from birt_engine.runs.folder import Run
from birt_engine.runs.recorder import Recorder
from birt_engine.runs.trackers.base import is_installed

PATIENCE_SECONDS = 30.0  # for all the trackers together, once the run has ended


@contextmanager
def tracking(recorder: Recorder) -> Iterator[None]:
    """A tracker that fails or hangs becomes a warning in the run's log."""
    followers, faults = {}, {}
    for name in filter(is_installed, recorder.run.preset.runtime.tracker_names):
        try:
            worker = Worker()
            followers[name] = worker, worker.submit(partial(_follow, recorder.run.path, name))
        except OSError as error:
            faults[name] = str(error)
    try:
        yield
    finally:
        for worker, _ in followers.values():
            worker.release()
        deadline = time.monotonic() + PATIENCE_SECONDS
        faults |= {name: _wait(*follower, deadline) for name, follower in followers.items()}
    for name in filter(faults.get, faults):
        text = (
            f"The tracker {name} may lack some of this run: {faults[name].rstrip('.')}. "
            f"`birt-tui resume {recorder.run.reference}` sends the rest."
        )
        with suppress(OSError):
            recorder.emit(Noted(level="warning", text=text))


def _follow(path: Path, name: str, _: Progress) -> None:
    """In the worker, whose release says that the run has ended, even if it was killed."""
    from birt_engine.runs.trackers.follower import Follower

    ended = threading.Event()
    released.add_done_callback(lambda _: ended.set())
    Follower(Run(path), name).follow(ended)


def _wait(worker: Worker, following: Future[None], deadline: float) -> str:
    """Returns what went wrong, if anything did."""
    try:
        following.result(deadline - time.monotonic())
    except TimeoutError:
        return f"it had not finished {PATIENCE_SECONDS:g} seconds after the run"
    except InputError as error:
        return error.message
    finally:
        worker.close(deadline - time.monotonic())
    return ""
