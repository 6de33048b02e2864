"""The CPUs that this process may really use."""

import os
from collections.abc import Iterator
from contextlib import suppress

from birt_engine.common.control_groups import own_groups

_QUOTA_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])  # versions 2 and 1


def cpu_limits() -> dict[str, int]:
    """By what sets each."""
    import psutil

    limits = {"the machine": os.cpu_count() or 1}
    if hasattr(psutil.Process, "cpu_affinity"):  # macOS has none
        limits["affinity"] = len(psutil.Process().cpu_affinity())
    if quotas := list(_quotas()):
        limits["a quota"] = min(quotas)
    if cpus := _count_in("SLURM_CPUS_PER_TASK") or _count_in("SLURM_CPUS_ON_NODE"):
        limits["Slurm"] = cpus
    return limits


def _quotas() -> Iterator[int]:
    for group in own_groups("cpu"):
        for names in _QUOTA_FILES:
            with suppress(OSError, ValueError):  # the other version's files, or `max`
                quota, period = map(int, " ".join((group / n).read_text() for n in names).split())
                if quota > 0:
                    yield max(1, quota // period)


def _count_in(variable: str) -> int:
    value = os.environ.get(variable, "").strip()
    return int(value) if value.isdecimal() else 0


def usable_threads(wanted: int) -> int:
    """No more than there are CPUs for, unless OMP_NUM_THREADS asks for them."""
    return min(wanted, _count_in("OMP_NUM_THREADS") or min(cpu_limits().values()))
