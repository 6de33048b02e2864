"""What every data source gives, and how it reports on slow work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from birt_engine.errors import InputError
from birt_engine.text import format_bytes

Pixels = NDArray[np.uint8]  # (images, channels, side, side)
Indices = NDArray[np.int64]

# Called with an activity, how much is done and the total. It may raise, to cancel the work.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class LabelledImages:
    pixels: Pixels
    labels: Indices


@dataclass(frozen=True)
class Source:
    class_names: list[str]
    train: LabelledImages
    test: LabelledImages | None
    notes: list[str] = field(default_factory=list)


def check_room(images: int, channels: int, side: int) -> None:
    needed, limit = images * channels * side**2, psutil.virtual_memory().total // 2
    if needed > limit:
        raise InputError(
            "The images do not fit in memory",
            f"{images:,} images of {side} × {side} pixels take {format_bytes(needed)}, and the "
            f"limit is half of this machine's memory, {format_bytes(limit)}. "
            "Lower data.image_size, or use fewer images.",
        )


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
