"""The device that a run computes on, and its precision."""

import platform
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Self

import psutil
import torch

from birt_engine.errors import InputError
from birt_engine.runs.events import Started
from birt_engine.settings.runtime import Runtime


def pick_device(choice: str) -> torch.device:
    if choice == "cpu":  # without waking any accelerator's driver
        return torch.device("cpu")
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if choice == "auto":
        return torch.device(next((name for name in present if present[name]), "cpu"))
    if not present.get(choice):
        raise InputError(
            f"No {choice} device",
            "torch finds none here. Set runtime.device to auto, or resume with --device auto.",
        )
    return torch.device(choice)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool
    graphs: bool

    @classmethod
    def choose(cls, runtime: Runtime, device_choice: str | None = None) -> Self:
        device = pick_device(device_choice or runtime.device)
        cuda = device.type == "cuda"
        has_bf16 = cuda and torch.cuda.is_bf16_supported(including_emulation=False)
        bf16 = runtime.precision == "bf16" or (has_bf16 and runtime.precision == "auto")
        return cls(device, bf16, cuda and runtime.cuda_graphs)

    def autocast(self) -> AbstractContextManager[object]:
        # A CUDA graph must record the casts of the weights, so they cannot be cached.
        if self.bf16:
            return torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False)
        return nullcontext()

    @property
    def capacity_bytes(self) -> int:
        if self.device.type == "cuda":
            return int(torch.cuda.get_device_properties(self.device).total_memory)
        return psutil.virtual_memory().total

    @property
    def used_bytes(self) -> int:
        if self.device.type == "cuda":
            return torch.cuda.memory_reserved(self.device)
        if self.device.type == "mps":
            return torch.mps.driver_allocated_memory()
        return psutil.Process().memory_info().rss

    @property
    def name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        cpu_info = Path("/proc/cpuinfo")
        lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
        names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
        return next(names, platform.processor() or platform.machine())

    def describe(self) -> Started:
        packages = {name: version(name) for name in ("birt-tui", "torch", "numpy", "pillow")}
        return Started(
            versions={"python": platform.python_version()} | packages,
            platform=platform.platform(),
            device=self.device.type,
            hardware=self.name,
            precision="bf16" if self.bf16 else "fp32",
            threads=torch.get_num_threads(),
        )
