"""Giving each of a run's trackers a process, so that none can stop the run or print over it."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

from birt_engine.runs.events import Noted
from birt_engine.runs.recorder import Recorder
from birt_engine.runs.trackers.base import is_installed

COMMAND = [sys.executable, "-P", "-m", "birt_engine.runs.trackers.follower"]
PATIENCE_SECONDS = 30.0  # for all the trackers together, once the run has ended


@contextmanager
def tracking(recorder: Recorder) -> Iterator[None]:
    """A tracker that fails or hangs becomes a warning in the run's log."""
    processes, faults = {}, {}
    with ExitStack() as files:
        for name in filter(is_installed, recorder.run.preset.runtime.tracker_names):
            try:
                errors = files.enter_context(tempfile.TemporaryFile())
                processes[name] = _start([*COMMAND, str(recorder.run.path), name], errors), errors
            except OSError as error:
                faults[name] = str(error)
        try:
            yield
        finally:
            for process, _ in processes.values():
                assert process.stdin
                process.stdin.close()
            deadline = time.monotonic() + PATIENCE_SECONDS
            faults |= {name: _wait(*each, deadline) for name, each in processes.items()}
    for name in filter(faults.get, faults):
        text = (
            f"The tracker {name} may lack some of this run: {faults[name].rstrip('.')}. "
            f"`birt-tui resume {recorder.run.reference}` sends the rest."
        )
        with suppress(OSError):
            recorder.emit(Noted(level="warning", text=text))


def _start(command: list[str], errors: IO[bytes]) -> "subprocess.Popen[bytes]":
    """In a session of its own, so that Ctrl+C stops the run and lets the tracker finish."""
    return subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=errors,
        start_new_session=True,
    )


def _wait(process: "subprocess.Popen[bytes]", errors: IO[bytes], deadline: float) -> str:
    """Gives what went wrong, if anything did."""
    try:
        status = process.wait(max(0.0, deadline - time.monotonic()))
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
        return f"it had not finished {PATIENCE_SECONDS:g} seconds after the run"
    if status == 0:
        return ""
    errors.seek(0)
    last_line = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
    return last_line[:500] or f"its process ended with status {status}"
