"""Whether torch's waiting threads spin, which is faster alone, or sleep, which shares cores.

OpenMP reads how long to spin only as torch is imported. But GNU's, which torch uses on Linux, cuts
that to 100 turns whenever it has more threads than there are CPUs. So while other work wants the
cores, a run keeps some teams of threads that never work. No sum's order changes.
"""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from birt_engine.common.lazy import torch

# Intel's and LLVM's OpenMP would spin for 200 ms, and cannot be made to give way. GNU's is left
# alone: on a virtual machine that is slow to wake a CPU, briefer spinning can halve a run's speed.
BRIEF_SPINNING = {"KMP_BLOCKTIME": "1"}
_WATCH_SECONDS = 0.25
_TOLERATED_CPUS = 0.3  # of other work on the run's own cores: a terminal, or a browser at rest
_PARALLEL_NUMBERS = 100_000  # torch fills fewer than 32,768 on one thread


def limit_spinning() -> None:
    """Call it before torch is imported. A user's own choice stands."""
    if not os.environ.keys() & {"OMP_WAIT_POLICY", *BRIEF_SPINNING}:
        os.environ.update(BRIEF_SPINNING)


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Inside this, waiting threads sleep whenever other work needs their cores."""
    threads, ended = torch.get_num_threads(), threading.Event()
    if sys.platform == "linux" and threads > 1:
        watcher = threading.Thread(target=_watch, args=(threads, ended), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()
    else:
        yield


def _watch(threads: int, ended: threading.Event) -> None:
    import psutil

    cpus = psutil.Process().cpu_affinity()
    with ExitStack() as teams:
        is_sleeping = False
        for others in _others_loads(cpus, ended):
            is_crowded = others > max(len(cpus) - threads, 0) + _TOLERATED_CPUS
            if is_crowded and not is_sleeping:
                teams.enter_context(_idle_teams(max(1, (len(cpus) - 1) // (threads - 1))))
            elif not is_crowded:
                teams.close()
            is_sleeping = is_crowded


def _others_loads(cpus: list[int], ended: threading.Event) -> Iterator[float]:
    """How many of these CPUs other processes kept busy, in each stretch until the end."""
    import psutil

    def others_seconds() -> float:
        times = psutil.cpu_times(percpu=True)
        busy = sum(t.user + t.nice + t.system for cpu, t in enumerate(times) if cpu in cpus)
        return busy - time.process_time()

    spent, began = others_seconds(), time.monotonic()
    while not ended.wait(_WATCH_SECONDS):
        (spent, began), before = (others_seconds(), time.monotonic()), (spent, began)
        yield (spent - before[0]) / (began - before[1])


@contextmanager
def _idle_teams(count: int) -> Iterator[None]:
    """A thread that has run one parallel operation keeps its team for as long as it lives."""
    dismissed = threading.Event()

    def lead() -> None:
        torch.ones(_PARALLEL_NUMBERS)
        dismissed.wait()

    leaders = [threading.Thread(target=lead, daemon=True) for _ in range(count)]
    for leader in leaders:
        leader.start()
    try:
        yield
    finally:
        dismissed.set()
        for leader in leaders:
            leader.join()
