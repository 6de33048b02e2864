"""A process that trains one run after another, so that torch is imported once.

The sweep writes JSON lines to its stdin, and it answers each run with an empty line. The end of
stdin stops it, so a worker never outlives a sweep that was killed.
"""

import gc
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from birt_engine.common.control import Control
from birt_engine.common.errors import InputError
from birt_engine.runs.folder import Run
from birt_engine.studies.sweeps.members import Member, mark
from birt_engine.training.api import resume

_POLL_SECONDS = 0.1


class Worker:
    """The sweep's handle on a process whose `command` calls `serve`."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.member: Member | None = None
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115, as `close` closes it
        self._process = subprocess.Popen(
            command,
            env=environment,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
        )
        self._listener = threading.Thread()

    def begin(self, member: Member) -> None:
        assert self._process.stdout
        self.member = member
        self._send({"run": str(member.run.path), "device": member.device})
        self._listener = threading.Thread(target=self._process.stdout.readline, daemon=True)
        self._listener.start()

    @property
    def busy(self) -> bool:
        """Until it answers or dies."""
        return self._listener.is_alive()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def stop(self, cause: str) -> None:
        self._send({"stop": cause})

    def close(self, grace_seconds: float) -> str:
        """Wait for the process to end, and say how it did."""
        assert self._process.stdin
        assert self._process.stdout
        self._process.stdin.close()
        deadline = time.monotonic() + grace_seconds
        while self.alive and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)  # on Windows, Ctrl+C is not heard during `wait`
        self._process.kill()
        status = self._process.wait()
        with self._process.stdout, self._errors:
            self._errors.seek(0)
            last_line = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        ending = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return f"Its process {ending}. {last_line}".strip()

    def _send(self, message: Mapping[str, str]) -> None:
        assert self._process.stdin
        with suppress(OSError):  # a dead worker shows by its silence
            self._process.stdin.write(json.dumps(message).encode() + b"\n")


def serve(control: Control) -> None:
    """The worker's side."""
    orders: SimpleQueue[dict[str, str]] = SimpleQueue()
    requests, answers = os.dup(0), os.dup(1)
    os.dup2(2, 1)  # a library that prints must not be taken for an answer
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)  # on Windows, importing NumPy hangs while stdin is being read

    def listen() -> None:
        # Unbuffered, since a daemon thread must not hold a buffer's lock when Python exits.
        with open(requests, "rb", buffering=0) as stdin:
            for message in map(json.loads, stdin):
                if "stop" in message:
                    return control.stop(message["stop"])
                orders.put(message)
        return control.stop("Stopped because its sweep ended.")

    threading.Thread(target=listen, daemon=True).start()
    while not control.stop_cause:
        with suppress(Empty):
            order = orders.get(timeout=_POLL_SECONDS)
            train_member(Path(order["run"]), order["device"], control)
            _free_device_memory()
            with suppress(BrokenPipeError):
                os.write(answers, b"\n")


def train_member(path: Path, device: str, control: Control) -> None:
    """Nobody reads this process's output, so a refusal is recorded in the run."""
    run = Run(path)
    try:
        resume(run, control=control, device=device)
    except InputError as error:
        mark(run, "failed", str(error))


def _free_device_memory() -> None:
    """Other workers may share the GPU."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()
