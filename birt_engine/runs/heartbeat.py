"""A lock keeps two writers apart; a heartbeat tells readers that one is alive.

Readers never touch the lock, so listing runs cannot make a resume fail.
"""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from birt_engine.common.errors import InputError
from birt_engine.common.files import remove, replace_text

BEAT_SECONDS = 5.0
STALE_SECONDS = 60.0  # generous, for network mounts and for hosts whose clocks differ
HEARTBEAT_FILE = "heartbeat.json"
LOCK_FILE = "lock"


class Writer(BaseModel):
    """The process that holds a run. The heartbeat is this file's modification time."""

    model_config = ConfigDict(defer_build=True)

    host: str
    pid: int
    started: float  # tells the process from a later one with the same id

    def is_alive(self, is_beating: bool) -> bool:
        """Known at once on its own host. Elsewhere only the heartbeat tells."""
        if self.host != socket.gethostname():
            return is_beating
        import psutil  # slow to import, and only live runs need it

        try:
            process = psutil.Process(self.pid)
            is_another = abs(process.create_time() - self.started) > BEAT_SECONDS
            status = process.status()
        except (psutil.Error, ValueError):
            return False
        if is_another or status == psutil.STATUS_ZOMBIE:
            return False
        return is_beating or status == psutil.STATUS_STOPPED  # Ctrl+Z stops the heartbeat too


def live_writer(folder: Path) -> Writer | None:
    heartbeat = os.path.join(folder, HEARTBEAT_FILE)  # pathlib would slow a listing down
    try:
        age = abs(time.time() - os.path.getmtime(heartbeat))
        writer = Writer.model_validate_json(Path(heartbeat).read_bytes())
    except (OSError, ValidationError):
        return None
    return writer if writer.is_alive(is_beating=age <= STALE_SECONDS) else None


def _live_error(folder: Path, holder: str) -> InputError:
    remedy = "Stop it there first, or wait until it ends."
    return InputError(f"Run {folder.name} is live", f"{holder} is writing it. {remedy}")


def refuse_if_live(folder: Path) -> None:
    if writer := live_writer(folder):
        raise _live_error(folder, f"Process {writer.pid} on {writer.host}")


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Be the run's only writer, or refuse."""
    from filelock import Timeout  # slow to import, and readers never need it

    from birt_engine.common.locks import lock_at

    refuse_if_live(folder)  # locks are unreliable on network mounts, so the heartbeat counts too
    try:
        held = lock_at(folder / LOCK_FILE).acquire()
    except Timeout as error:
        raise _live_error(folder, "Another process") from error
    except OSError as error:
        raise InputError(f"Cannot write to {folder}", f"{error.strerror}.") from error
    with held, _beating(folder / HEARTBEAT_FILE):
        yield


@contextmanager
def _beating(heartbeat: Path) -> Iterator[None]:
    import psutil

    started = psutil.Process().create_time()
    writer = Writer(host=socket.gethostname(), pid=os.getpid(), started=started)
    with suppress(OSError):  # a full disk must not prevent deleting a run
        replace_text(heartbeat, writer.model_dump_json())
    released = threading.Event()

    def beat() -> None:
        while not released.wait(BEAT_SECONDS):
            with suppress(OSError):
                os.utime(heartbeat)

    thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        released.set()
        thread.join()
        remove(heartbeat)
