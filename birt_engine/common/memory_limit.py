"""How much memory this process may use: the machine's, or less in a container or a batch job."""

from collections.abc import Iterator
from contextlib import suppress

import psutil

from birt_engine.common.control_groups import own_groups
from birt_engine.common.errors import InputError
from birt_engine.common.text import format_bytes

MOST_RESIDENT_BYTES = 4_000_000_000
_LIMIT_FILES = ("memory.max", "memory.limit_in_bytes")  # of versions 2 and 1 of control groups


def memory_limit() -> int:
    return min(psutil.virtual_memory().total, *_group_limits(), _data_limit())


def _group_limits() -> Iterator[int]:
    for group in own_groups("memory"):
        for name in _LIMIT_FILES:
            with suppress(OSError, ValueError):  # the other version's, or `max`
                yield int((group / name).read_text())


def _data_limit() -> int:
    """As `ulimit -d` sets it."""
    soft = psutil.Process().rlimit(psutil.RLIMIT_DATA)[0] if psutil.LINUX else -1
    return soft if soft > 0 else 2**63


def check_images_fit(images: int, channels: int, side: int) -> None:
    """For images that must be in memory all at once."""
    needed, limit = images * channels * side**2, memory_limit() // 2
    if needed > limit:
        raise InputError(
            "The images do not fit in memory",
            f"{images:,} images of {side} × {side} pixels take {format_bytes(needed)}, and the "
            f"limit is half of the memory that may be used, {format_bytes(limit)}. "
            "Lower data.image_size, or use fewer images.",
        )


def stays_mapped(image_bytes: int) -> bool:
    """Fewer decoded image files are faster as one tensor on the device."""
    return image_bytes > min(memory_limit() // 8, MOST_RESIDENT_BYTES)
