"""The CPUs that this process may really use, and sharing them with other work."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from birt_engine.system.control_groups import own_groups

# GNU's OpenMP would spin 300,000 times for a thread that may not even have a core, and Intel's and
# LLVM's for 200 ms. Beside other work any spinning costs more than it saves, but alone it pays.
SLEEPING = {"GOMP_SPINCOUNT": "0", "KMP_BLOCKTIME": "0"}
BRIEF_SPINNING = {"GOMP_SPINCOUNT": "10000", "KMP_BLOCKTIME": "1"}
_LOAD_FILE = "/proc/loadavg"
_LOAD_SAMPLES = 3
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


def choose_waiting() -> None:
    """OpenMP reads this as torch is imported, and never again. A user's own choice stands."""
    if not os.environ.keys() & {"OMP_WAIT_POLICY", *SLEEPING}:
        os.environ.update(SLEEPING if _others_are_running() else BRIEF_SPINNING)


def _others_are_running() -> bool:
    """At this moment, and not only for an instant. Only Linux tells."""
    with suppress(OSError):
        for _ in range(_LOAD_SAMPLES):
            with open(_LOAD_FILE, encoding="ascii") as load:
                if load.read().split()[3].startswith("1/"):  # runnable threads, of all
                    return False
            time.sleep(0.002)
        return True
    return False
