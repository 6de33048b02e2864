"""How much memory this process may use: the machine's, or less in a container or a batch job."""

from collections.abc import Iterator
from contextlib import suppress

import psutil

from birt_engine.common.control_groups import own_groups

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


def stays_mapped(image_bytes: int) -> bool:
    """Fewer decoded image files are faster as one tensor on the device."""
    return image_bytes > min(memory_limit() // 8, MOST_RESIDENT_BYTES)
