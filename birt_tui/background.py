"""Reading from a slow disk without holding up the app."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from birt_engine import InputError

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]  # an activity, how much is done, and the total or 0


async def in_background(read: Callable[[], Result]) -> Result:
    """Unlike `asyncio.to_thread`, a read that nobody awaits any more does not delay quitting."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(read())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)


class _AbandonedError(Exception):
    pass


async def with_progress(work: Callable[[Progress], Result], progress: Progress) -> Result:
    """Once nobody awaits it, the work ends at its next report."""
    abandoned = threading.Event()

    def report(activity: str, done: int, total: int) -> None:
        if abandoned.is_set():
            raise _AbandonedError
        progress(activity, done, total)

    try:
        return await in_background(lambda: work(report))
    except OSError as error:  # such as a full disk, or a folder that is not ours
        raise InputError("The system refused", str(error)) from error
    finally:
        abandoned.set()
