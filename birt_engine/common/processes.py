"""Work in another process: for the queue's runs, the trackers, and the app's use of a model.

The parent pickles a function to the worker's stdin. The worker calls it, and pickles its progress
and its result to stdout. When stdin ends, because the parent closed it or died, the worker is
`released`: it lets its function end, and exits.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, TypeVar

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress, no_progress
from birt_engine.common.transfer import start_thread

Result = TypeVar("Result")
_REPORT_SECONDS = 0.1
_ORPHAN_SECONDS = 120.0  # how long a function may go on once its worker is released
# Windows ignores `start_new_session`. These are CREATE_NO_WINDOW and CREATE_NEW_PROCESS_GROUP.
_OWN_CONSOLE = 0x08000000 | 0x00000200
_LEAVE_JOB = 0x01000000  # CREATE_BREAKAWAY_FROM_JOB: OpenSSH ends its job with the connection

released: Future[None] = Future()  # a function that should end early adds a callback to this


def own_variables() -> dict[str, str]:
    """The environment in which another Python imports what this one does."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


def start_python(module: str, python: str, **options: Any) -> "subprocess.Popen[bytes]":
    """Start it apart from the terminal, so that neither Ctrl+C nor a hang-up reaches it."""
    # -P keeps a user's random.py in the working folder from standing in for Python's.
    command = [python, "-P", "-m", module]
    if sys.platform != "win32":
        return subprocess.Popen(command, start_new_session=True, **options)
    with suppress(PermissionError):  # not every job lets its processes leave
        return subprocess.Popen(command, creationflags=_OWN_CONSOLE | _LEAVE_JOB, **options)
    return subprocess.Popen(command, creationflags=_OWN_CONSOLE, **options)


class WorkerDiedError(InputError):
    def __init__(self, status: int, last_words: str) -> None:
        ending = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        super().__init__("No answer", f"Its process {ending}. {last_words}".strip())
        self.status = status


class Worker:
    """A process that calls one function after another, so that it imports torch only once."""

    def __init__(
        self,
        variables: Mapping[str, str] | None = None,
        python: str = sys.executable,
        folder: str | None = None,
    ) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115, as `close` closes it
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        variables = variables or own_variables()
        self._process = start_python(__name__, python, env=variables, cwd=folder, **pipes)
        assert self._process.stdin
        assert self._process.stdout
        self._calls, self._answers = self._process.stdin, self._process.stdout
        self.pid = self._process.pid

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def submit(
        self, function: Callable[[Progress], Result], progress: Progress = no_progress
    ) -> Future[Result]:
        """Call `function` there. However it fails, the future raises an InputError."""
        with suppress(OSError):  # a dead worker shows by its silence
            _send(self._calls, pickle.dumps(function))
        return start_thread(lambda: self._read_answer(progress), "answer")

    def _read_answer(self, progress: Progress) -> Any:
        while True:
            try:
                kind, contents = pickle.load(self._answers)
            except (EOFError, OSError, pickle.UnpicklingError) as error:
                status = self._process.wait()
                self._errors.seek(0)
                printed = self._errors.read().decode(errors="replace").strip()
                raise WorkerDiedError(status, printed.rpartition("\n")[2][:500]) from error
            if kind == "result":
                return contents
            if kind == "error":
                raise InputError(*contents)
            progress(*contents)

    def release(self) -> None:
        with suppress(OSError):
            self._calls.close()

    def kill(self) -> None:
        self._process.kill()

    def close(self, seconds: float = 0.0) -> None:
        """Release the worker, and kill it if it has not exited after so many seconds."""
        self.release()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        self.kill()
        self._process.wait()
        self._answers.close()
        self._errors.close()


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def serve() -> None:
    """The worker's side."""
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library that prints must not be taken for an answer
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)  # on Windows, importing NumPy hangs while stdin is being read
    waiting: SimpleQueue[bytes | None] = SimpleQueue()
    report_due = 0.0

    def listen() -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                waiting.put(pickle.load(calls))
        waiting.put(None)
        released.set_result(None)
        time.sleep(_ORPHAN_SECONDS)
        os._exit(1)

    def report(activity: str, done: int, total: int) -> None:
        nonlocal report_due
        if time.monotonic() >= report_due or not done:
            report_due = time.monotonic() + _REPORT_SECONDS
            _send(answers, ("progress", (activity, done, total)))

    start_thread(listen, "listen")
    while call := waiting.get():
        try:
            _send(answers, ("result", pickle.loads(call)(report)))
        except InputError as error:
            _send(answers, ("error", (error.title, error.message)))
        except Exception as error:
            _send(answers, ("error", ("It failed", f"{type(error).__name__}: {error}")))


if __name__ == "__main__":
    from birt_engine.common import processes  # its `released` is the one that functions import

    processes.serve()
