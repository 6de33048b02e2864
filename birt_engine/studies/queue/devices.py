"""The devices that queued runs share. They are found without torch, so that queueing is quick.

The queue calls a GPU `cuda:N`, where N is what CUDA_VISIBLE_DEVICES would call it. So two shells
that see different GPUs still agree on which one is busy.
"""

import os
import platform
import runpy
from collections import Counter
from collections.abc import Collection
from functools import cache
from importlib.util import find_spec
from itertools import cycle, islice, takewhile
from pathlib import Path
from typing import NamedTuple

import psutil

from birt_engine.common.errors import InputError
from birt_engine.common.limits import cpu_limits, usable_threads
from birt_engine.common.nvidia import find_card, list_gpus


class Device(NamedTuple):
    name: str
    hardware: str
    used_bytes: int  # by all programs
    total_bytes: int


@cache
def _torch_has_cuda() -> bool:
    spec = find_spec("torch")
    version_file = Path(spec.origin or "" if spec else "").with_name("version.py")
    return bool(runpy.run_path(str(version_file))["cuda"])


def visible_gpus() -> list[str]:
    """In the order in which torch would number them in this process."""
    count = len(list_gpus()) if _torch_has_cuda() else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    names = takewhile(lambda name: name not in ("", "-1"), map(str.strip, visible.split(",")))
    return [f"cuda:{name}" for name in names][:count]


def _devices_for(asked: str) -> list[str]:
    """Refuses a device that is not here."""
    kind, _, number = asked.partition(":")
    gpus = visible_gpus() if kind in ("auto", "cuda") else []
    if gpus := gpus[int(number) :][:1] if number else gpus:
        return gpus
    if kind == "auto":
        return ["mps" if (platform.system(), platform.machine()) == ("Darwin", "arm64") else "cpu"]
    if kind != "cpu":
        from birt_engine.training.learner.devices import pick_device

        pick_device(asked)  # only torch can say why it is missing
    return [kind]


def capacity_for(asked: str, jobs: int | None) -> dict[str, int]:
    """Shares `jobs` runs at once among the devices that `runtime.device` allows."""
    if jobs is not None and jobs < 1:
        raise InputError(f"Cannot train {jobs} runs at once", "The number of jobs is 1 or more.")
    devices = _devices_for(asked)
    return dict(Counter(islice(cycle(devices), jobs or len(devices))))


def available_threads() -> int:
    """Physical cores, as far as this process may use them."""
    return min(usable_threads(psutil.cpu_count(logical=False) or 1), *cpu_limits().values())


def thread_variables(jobs: int) -> dict[str, str]:
    """The threads depend on `jobs`, and not on how many runs are left.

    They change a result's last bits, and a sweep that is carried on must give what an unbroken
    one gives.
    """
    threads = str(max(1, available_threads() // jobs))
    return {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads} if jobs > 1 else {}


def gpu_variables(device: str) -> dict[str, str]:
    """A worker sees only its own GPU."""
    number = device.partition(":")[2]
    return {"CUDA_VISIBLE_DEVICES": number} if number else {}


def as_torch_sees(device: str, asked: str) -> str:
    """The `runtime.device` by which this process reaches the queue's `device`."""
    gpus = visible_gpus() if ":" in device else []
    number = gpus.index(device) if device in gpus else 0
    return f"cuda:{number}" if number else asked.partition(":")[0]


def list_devices(in_use: Collection[str]) -> list[Device]:
    """Those that a new run may get, and any others that are `in_use`."""
    gpus = {f"cuda:{number}": gpu for number, gpu in enumerate(list_gpus())}
    ram, devices = psutil.virtual_memory(), []
    for name in dict.fromkeys([*_devices_for("auto"), *sorted(in_use)]):
        if gpu := gpus.get(name):
            hardware = gpu.name.removeprefix("NVIDIA ").removeprefix("GeForce ")
            devices.append(Device(name, hardware, gpu.used_bytes, gpu.total_bytes))
        elif name.startswith("cuda"):  # named by its UUID
            devices.append(Device(name, "GPU", 0, 0))
        else:
            hardware = "Apple GPU" if name == "mps" else f"{min(cpu_limits().values())}-core CPU"
            devices.append(Device(name, hardware, ram.total - ram.available, ram.total))
    return devices


def unused_gpu_warning(asked: Collection[str]) -> str | None:
    """Nobody reads the workers' output, so the command must say why `auto` means the CPU."""
    if "auto" not in asked or not find_card():
        return None
    from birt_engine.training.hardware import fallback_warning

    return fallback_warning("auto")
