"""Threads that each run torch on one core.

Images are independent, so a core for each beats sharing every operation among the cores: no core
waits for another, and a slow or busy one simply takes fewer images.
"""

import threading
from concurrent.futures import ThreadPoolExecutor

from birt_engine.common.lazy import torch


def single_core_workers() -> ThreadPoolExecutor:
    """As many as torch has threads. They end when the pool is no longer referred to."""
    count = torch.get_num_threads()
    all_started = threading.Barrier(count)

    def start(_: int) -> None:
        torch.get_num_threads()  # or a thread's first operation would set it up anew
        torch.set_num_threads(1)
        all_started.wait()

    pool = ThreadPoolExecutor(count, "birt-encoder")
    list(pool.map(start, range(count)))
    torch.set_num_threads(count)  # the last call also sets the count of threads yet to start
    return pool
