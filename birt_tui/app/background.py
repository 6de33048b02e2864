"""Runs slow reads in a thread, so that the app keeps answering keys."""

import asyncio
import threading
from collections.abc import Callable
from typing import TypeVar

from birt_engine import InputError
from birt_engine.common import Progress, start_thread

Result = TypeVar("Result")


async def in_background(read: Callable[[], Result]) -> Result:
    """Unlike `asyncio.to_thread`, a read that nobody awaits any more does not delay quitting."""
    return await asyncio.wrap_future(start_thread(read, "read"))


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
        raise InputError("Cannot read or write a file", str(error)) from error
    finally:
        abandoned.set()
