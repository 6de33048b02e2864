"""A lock keeps two writers apart; a heartbeat tells readers that one is alive.

Readers never touch the lock, so listing runs cannot make a resume fail. Another process steers the
writer by adding a line to the run's `requests` file, which works from another host too.
"""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from birt_engine.common.control import Control, Request
from birt_engine.common.errors import InputError
from birt_engine.common.files import remove, replace_text

BEAT_SECONDS = 5.0
STALE_SECONDS = 60.0  # generous, for network mounts and for hosts whose clocks differ
HEARTBEAT_FILE = "heartbeat.json"
LOCK_FILE = "lock"
REQUESTS_FILE = "requests"
_REQUEST_SECONDS = 0.2


class Writer(BaseModel):
    """The process that holds a run. The heartbeat is this file's modification time."""

    model_config = ConfigDict(defer_build=True)

    host: str
    pid: int
    started: float  # tells the process from a later one with the same id

    @classmethod
    def of(cls, pid: int) -> Self:
        import psutil

        return cls(host=socket.gethostname(), pid=pid, started=psutil.Process(pid).create_time())

    def is_running(self) -> bool:
        """Of a process on this host."""
        return self._status() not in (None, "zombie")

    def is_alive(self, is_beating: bool) -> bool:
        """Known at once on its own host. Elsewhere only the heartbeat tells."""
        if self.host != socket.gethostname():
            return is_beating
        # Ctrl+Z stops the heartbeat too.
        return self.is_running() if is_beating else self._status() == "stopped"

    def _status(self) -> str | None:
        import psutil  # slow to import, and only live runs need it

        with suppress(psutil.Error, ValueError):
            process = psutil.Process(self.pid)
            if abs(process.create_time() - self.started) <= BEAT_SECONDS:
                return process.status()
        return None


def live_writer(folder: Path) -> Writer | None:
    heartbeat = os.path.join(folder, HEARTBEAT_FILE)  # pathlib would slow a listing down
    try:
        age = abs(time.time() - os.path.getmtime(heartbeat))
        writer = Writer.model_validate_json(Path(heartbeat).read_bytes())
    except (OSError, ValidationError):
        return None
    return writer if writer.is_alive(is_beating=age <= STALE_SECONDS) else None


def _live_error(folder: Path, holder: str) -> InputError:
    remedy = f"Wait until it ends, or stop it with `birt-tui runs stop {folder.name}`."
    return InputError(f"Run {folder.name} is live", f"{holder} is writing it. {remedy}")


def refuse_if_live(folder: Path) -> None:
    if writer := live_writer(folder):
        raise _live_error(folder, f"Process {writer.pid} on {writer.host}")


def send_request(folder: Path, request: Request, cause: str = "") -> None:
    """To whichever process trains the run now."""
    if live_writer(folder):
        with (folder / REQUESTS_FILE).open("a", encoding="utf-8") as file:
            file.write(f"{request} {cause}\n")


@contextmanager
def claim(folder: Path, control: Control | None = None) -> Iterator[None]:
    """Be the run's only writer, or refuse. Other processes' requests go to `control`."""
    from filelock import Timeout  # slow to import, and readers never need it

    from birt_engine.common.locks import lock_at

    refuse_if_live(folder)  # locks are unreliable on network mounts, so the heartbeat counts too
    try:
        held = lock_at(folder / LOCK_FILE).acquire()
    except Timeout as error:
        raise _live_error(folder, "Another process") from error
    except OSError as error:
        raise InputError(f"Cannot write to {folder}", f"{error.strerror}.") from error
    with held, _beating(folder, control or Control()):
        yield


@contextmanager
def _beating(folder: Path, control: Control) -> Iterator[None]:
    heartbeat, requests = folder / HEARTBEAT_FILE, folder / REQUESTS_FILE
    with suppress(OSError):  # a full disk must not prevent deleting a run
        remove(requests)  # they were meant for a writer that was killed
        replace_text(heartbeat, Writer.of(os.getpid()).model_dump_json())
    released = threading.Event()

    def beat() -> None:
        beat_due, obeyed = time.monotonic() + BEAT_SECONDS, 0
        while not released.wait(_REQUEST_SECONDS):
            with suppress(OSError):
                if time.monotonic() >= beat_due:
                    beat_due = time.monotonic() + BEAT_SECONDS
                    os.utime(heartbeat)
                for line in requests.read_text("utf-8").split("\n")[obeyed:-1]:
                    request, _, cause = line.partition(" ")
                    control.obey(request, cause)
                    obeyed += 1

    thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        released.set()
        thread.join()
        remove(heartbeat)
        remove(requests)
