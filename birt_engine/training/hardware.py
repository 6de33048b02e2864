"""The device that a run computes on, and its precision."""

import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Self

import psutil
import torch

from birt_engine.common.allocator import keep_freed_memory
from birt_engine.common.limits import memory_limit, usable_threads
from birt_engine.config.schema.runtime import Runtime
from birt_engine.runs.events import Started
from birt_engine.training.learner.devices import cuda_obstacle, pick_device


def fallback_warning(choice: str) -> str | None:
    """When `auto` means the CPU on a machine that has an NVIDIA card."""
    if choice == "auto" and pick_device(choice).type == "cpu" and (obstacle := cuda_obstacle()):
        return f"Training is on the CPU, because {obstacle}"
    return None


def _uses_tf32() -> tuple[bool, bool]:
    """For convolutions, and for matrix products."""
    kinds = torch.backends.cudnn.conv, torch.backends.cuda.matmul  # type: ignore[attr-defined]
    return kinds[0].fp32_precision == "tf32", kinds[1].fp32_precision == "tf32"


def _allow_tf32(convolutions: bool, products: bool) -> None:
    # These set torch's older flags and its newer ones. Where the two disagree, torch raises.
    torch.backends.cudnn.allow_tf32 = convolutions
    torch.backends.cuda.matmul.allow_tf32 = products


@contextmanager
def restoring_torch_settings() -> Iterator[None]:
    """Undo what `Hardware.configure` does to torch, for a program that goes on using it."""
    threads, tf32 = torch.get_num_threads(), _uses_tf32()
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        if _uses_tf32() != tf32:
            _allow_tf32(*tf32)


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

    def configure(self, threads: int | None) -> None:
        """For the whole process."""
        if threads or "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(threads or usable_threads(torch.get_num_threads()))
        if self.device.type == "cpu":
            keep_freed_memory()
        elif self.device.type == "cuda":
            _allow_tf32(False, False)  # cuDNN would round a convolution's inputs to 10 bits
            if self.device.index is not None:  # CUDA graphs record on the thread's current GPU
                torch.cuda.set_device(self.device)

    def autocast(self) -> AbstractContextManager[object]:
        # A CUDA graph must record the casts of the weights, so they cannot be cached.
        if self.bf16:
            return torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False)
        return nullcontext()

    @property
    def capacity_bytes(self) -> int:
        if self.device.type == "cuda":
            return int(torch.cuda.get_device_properties(self.device).total_memory)
        return memory_limit()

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
            tf32=self.device.type == "cuda" and any(_uses_tf32()),
            threads=torch.get_num_threads(),
        )
