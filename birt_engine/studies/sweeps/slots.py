"""Sharing this machine's GPUs and CPU threads among a sweep's workers."""

import os
import sys
from collections.abc import Collection

import psutil

from birt_engine.common.cores import cpu_limits, usable_threads


def find_gpus(devices: Collection[str]) -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. Refuses a `runtime.device` that is not here."""
    if set(devices) <= {"cpu"}:
        return []
    import torch

    from birt_engine.training.learner.devices import pick_device

    if "cuda" not in {pick_device(device).type for device in devices}:
        return []
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]


def unused_gpu(devices: Collection[str]) -> str | None:
    """Nobody reads the workers' output, so the sweep must say why `auto` means the CPU."""
    if "auto" not in devices:
        return None
    from birt_engine.training.hardware import fallback_warning

    return fallback_warning("auto")


def available_threads() -> int:
    """Physical cores, as far as this process may use them."""
    return min(usable_threads(psutil.cpu_count(logical=False) or 1), *cpu_limits().values())


def worker_environments(jobs: int | None, gpus: list[str]) -> list[dict[str, str]]:
    """One for each worker.

    The threads depend on `jobs` and not on how many runs are left: they change a result's last
    bits, and a sweep that is run again must give what an unbroken one gives.
    """
    jobs = jobs or len(gpus) or 1
    shared = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    if jobs > 1:
        threads = str(max(1, available_threads() // jobs))
        shared |= {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
    if not gpus:
        return [shared] * jobs
    return [shared | {"CUDA_VISIBLE_DEVICES": gpus[job % len(gpus)]} for job in range(jobs)]
