"""Sharing a cache between runs: one changes it at a time, and all say that they are using it."""

import errno
import os
import secrets
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, Timeout

from birt_engine.common.errors import InputError
from birt_engine.common.locks import lock_at
from birt_engine.common.progress import Progress, no_progress


def lock_of(folder: Path) -> BaseFileLock:
    """It lies beside the cache's folder, so that its holder can delete the folder."""
    return lock_at(folder.with_name(f"{folder.name}.lock"))


@contextmanager
def cache_lock(folder: Path, progress: Progress = no_progress) -> Iterator[None]:
    """Lets one run change a cache while the others wait, and can still be stopped."""
    with writing_to_cache(folder.parent):
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = lock_of(folder)
        while not lock.is_locked:
            try:
                lock.acquire(timeout=0.5)
            except Timeout:
                progress("Waiting for another run to prepare the data", 0, 0)
        try:
            yield
        finally:
            lock.release()


@contextmanager
def writing_to_cache(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise
        remedy = "Free some room, or set BIRT_TUI_HOME to a folder that can be written."
        message = f"{error.strerror or error}. {remedy}"
        raise InputError(f"Cannot write to the cache {folder}", message) from error


class InUse:
    """Keeps a cache from being deleted while this object lives. Make it under the cache's lock."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        os.utime(folder)  # the time of its last use
        path = folder.with_name(f"{folder.name}.{secrets.token_hex(4)}.user")
        lock = lock_at(path, thread_local=False)  # any thread may be the last to drop this
        lock.acquire()
        weakref.finalize(self, _release, lock, path)


def _release(lock: BaseFileLock, path: Path) -> None:
    lock.release()
    with suppress(OSError):
        path.unlink()


def count_users(folder: Path) -> int:
    """Call it under the cache's lock. It deletes the lock files of killed users."""
    users = 0
    for name in {
        file.name.removesuffix(".lease") for file in folder.parent.glob(f"{folder.name}.*.user*")
    }:
        lock = lock_at(folder.with_name(name))
        try:
            lock.acquire()
        except Timeout:
            users += 1
        else:
            _release(lock, folder.with_name(name))
    return users
