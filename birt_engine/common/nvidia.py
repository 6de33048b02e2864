"""The NVIDIA cards that a machine has, whether or not torch can use them, and why it cannot."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PCI_DEVICES = Path("/sys/bus/pci/devices")
LEAST_DRIVERS = {11: 450, 12: 525, 13: 580}  # by CUDA's major version, as NVIDIA lists them
_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"


class Gpu(NamedTuple):
    name: str
    driver: str | None = None  # None where no driver answers
    used_bytes: int = 0
    total_bytes: int = 0


def _ask_driver() -> list[Gpu] | None:
    """None if no driver answers. A batch job that was given no GPU gets an empty list."""
    import pynvml as nvml  # slow to import

    try:
        nvml.nvmlInit()
    except nvml.NVMLError:
        return None
    gpus = []
    for index in range(nvml.nvmlDeviceGetCount()):
        with suppress(nvml.NVMLError):  # a card that this process may not use
            handle = nvml.nvmlDeviceGetHandleByIndex(index)
            gpus.append(Gpu(nvml.nvmlDeviceGetName(handle), nvml.nvmlSystemGetDriverVersion()))
            memory = nvml.nvmlDeviceGetMemoryInfo(handle)  # fails where it is the host's own
            gpus[-1] = gpus[-1]._replace(used_bytes=memory.used, total_bytes=memory.total)
    nvml.nvmlShutdown()
    return gpus


def list_gpus() -> list[Gpu]:
    """In the order of nvidia-smi, whatever CUDA_VISIBLE_DEVICES says."""
    return _ask_driver() or []


def find_card() -> Gpu | None:
    """The first, even if it has no driver."""
    if (gpus := _ask_driver()) is not None:
        return next(iter(gpus), None)
    return Gpu("NVIDIA card") if any(map(_is_card, PCI_DEVICES.glob("*"))) else None


def _is_card(device: Path) -> bool:
    with suppress(OSError):
        vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
        return vendor.strip() == _VENDOR and kind.startswith(_DISPLAY_CLASS)
    return False


def why_unseen(card: Gpu, cuda: str | None) -> str:
    """With the remedy. `cuda` is the version that torch was built for."""
    if card.driver is None:
        return "no driver answers. Install NVIDIA's driver, or start the container with --gpus all."
    if cuda is None:
        return "this torch was built without CUDA. Install a CUDA build of torch and torchvision."
    least, series = LEAST_DRIVERS.get(int(cuda.partition(".")[0]), 0), card.driver.partition(".")[0]
    if series.isdecimal() and int(series) < least:
        return (
            f"its driver is {card.driver}, and this torch's CUDA {cuda} needs {least} or later. "
            "Update the driver, or install torch and torchvision for the newest CUDA that it runs."
        )
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return f"CUDA_VISIBLE_DEVICES is {visible!r}. Unset it, or name a card that is there."
    return f"CUDA {cuda} does not start with driver {card.driver}. Restart, or update the driver."


def why_unsupported(capability: tuple[int, int], architectures: Sequence[str]) -> str | None:
    """With the remedy, or None if a torch that was built for `architectures` runs on this card.

    `sm_80` is machine code, for 8.0 and any later 8.x. `compute_80` is compiled by the driver,
    for any later card. With a final `a`, either is for that one capability.
    """
    major, minor = capability
    card, built = 10 * major + minor, []
    for kind, digits, only in re.findall(r"(sm|compute)_(\d+)(a?)", " ".join(architectures)):
        built.append(least := int(digits))
        is_compatible = not only and least < card and (kind == "compute" or least // 10 == major)
        if least == card or is_compatible:
            return None
    if not built:  # as for AMD's cards
        return None
    has = f"it has compute capability {major}.{minor}, and this torch"
    if card < min(built):
        need, cuda = f"needs {min(built) / 10} or more", "an older"
    elif card > max(built):
        need, cuda = f"goes only up to {max(built) / 10}", "a newer"
    else:
        need, cuda = "was not built for that", "another"
    return f"{has} {need}. Install torch and torchvision for {cuda} CUDA."
