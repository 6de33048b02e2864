"""How slow work on data reports, and waits for another run's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

# Called with an activity, how much is done and the total. It may raise, to cancel the work.
Progress = Callable[[str, int, int], None]


def unwatched(activity: str, done: int, total: int) -> None:
    """The progress of work that nobody follows."""


@contextmanager
def taking_turns(lock_path: Path, progress: Progress) -> Iterator[None]:
    """Let one of several runs fill a cache while the others wait, and can still be stopped."""
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_path)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.5)
        except Timeout:
            progress("Waiting for another run to prepare the data", 0, 0)
    try:
        yield
    finally:
        lock.release()
