"""The cores and the RAM that this process may use, which a container or a batch job can limit."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")
_QUOTA_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])  # versions 2 and 1
MOST_RESIDENT_BYTES = 4_000_000_000
_LIMIT_FILES = ("memory.max", "memory.limit_in_bytes")  # of versions 2 and 1 of control groups


def own_groups(controller: str) -> Iterator[Path]:
    """The folders of its control groups and of those above them, whose limits hold for it too.

    In a container, some of them are not mounted.
    """
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controllers, group = line.split(":", 2)
        # Version 2 names no controllers, and has one tree for them all.
        for mount in {controller, ""} & set(controllers.split(",")):
            own = PurePosixPath(group.lstrip("/"))
            yield from (GROUPS / mount / folder for folder in (own, *own.parents))


def cpu_limits() -> dict[str, int]:
    """By what sets each."""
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
