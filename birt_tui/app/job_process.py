"""A second process, which uses finished runs' models for the app.

There torch holds up no key, shares no random generator with a run that trains, and can be
cancelled at any moment. It is kept between jobs, since importing torch takes seconds.
"""

import asyncio
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO, Any, TypeVar

from birt_engine import InputError
from birt_engine.common import Progress
from birt_tui.app.background import in_background

Result = TypeVar("Result")
_COMMAND = [sys.executable, "-P", "-m", __name__]
_REPORT_SECONDS = 0.1


class JobProcess:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._turn = asyncio.Lock()

    async def run(self, job: Callable[[Progress], Result], progress: Progress) -> Result:
        """`job` and its result are pickled. Any failure is an InputError."""
        async with self._turn:
            if self._process is None or self._process.poll() is not None:
                self._process = _start()
            try:
                kind, answer = await in_background(partial(_ask, self._process, job, progress))
            except (EOFError, OSError, pickle.UnpicklingError) as error:
                self.close()
                message = "The process that ran the model was ended, perhaps for want of memory."
                raise InputError("No answer", message) from error
            except BaseException:  # as when it is cancelled
                self.close()
                raise
        if kind == "refusal":
            raise InputError(*answer)
        result: Result = answer
        return result

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            threading.Thread(target=_reap, args=[process], daemon=True).start()


def _start() -> "subprocess.Popen[bytes]":
    paths = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    pipe, silence = subprocess.PIPE, subprocess.DEVNULL
    return subprocess.Popen(
        _COMMAND, stdin=pipe, stdout=pipe, stderr=silence, env=os.environ | paths
    )


def _reap(process: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), process:
        pass


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _ask(process: "subprocess.Popen[bytes]", job: object, progress: Progress) -> tuple[str, Any]:
    assert process.stdin
    assert process.stdout
    _send(process.stdin, job)
    while True:
        kind, contents = pickle.load(process.stdout)
        if kind != "progress":
            return kind, contents
        progress(*contents)


def _serve() -> None:
    """Once the app has gone, the next read or report fails, and ends this process too."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers, due = open(os.dup(1), "wb"), 0.0  # noqa: SIM115, as it lasts as long as the process
    os.dup2(2, 1)  # a library that prints must not be taken for an answer

    def report(activity: str, done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due or not done:
            due = time.monotonic() + _REPORT_SECONDS
            _send(answers, ("progress", (activity, done, total)))

    while True:
        job = pickle.load(sys.stdin.buffer)
        try:
            _send(answers, ("result", job(report)))
        except InputError as error:
            _send(answers, ("refusal", (error.title, error.message)))
        except Exception as error:
            _send(answers, ("refusal", ("It failed", f"{type(error).__name__}: {error}")))


if __name__ == "__main__":
    _serve()
