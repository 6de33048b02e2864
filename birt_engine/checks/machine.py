"""Whether this machine can train: its versions, device, threads and folders, and a few steps."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
from filelock import SoftFileLease
from pydantic import BaseModel

from birt_engine.checks.device import DeviceCheck, check_device
from birt_engine.common.limits import cpu_limits
from birt_engine.common.locks import lock_at
from birt_engine.common.nvidia import find_card
from birt_engine.common.paths import cache_folder, presets_folder, runs_folder
from birt_engine.common.text import format_bytes
from birt_engine.config.presets.loading import build_preset
from birt_engine.runs.events import Started
from birt_engine.training.hardware import Hardware, fallback_warning, restoring_torch_settings

LITTLE_ROOM_BYTES = 1_000_000_000


class Folder(BaseModel):
    path: Path
    free_bytes: int | None = None
    lock: str | None = None  # `system` or `lease`
    fault: str | None = None


class MachineReport(BaseModel):
    machine: Started  # as a run would record it
    memory_bytes: int  # the device's
    cpu_limits: dict[str, int]
    folders: dict[str, Folder]
    steps: dict[str, DeviceCheck]
    warnings: list[str]
    faults: list[str]  # what would fail a run, or make its figures wrong


def check_machine(runtime: dict[str, Any] | None = None) -> MachineReport:
    """`runtime` holds dotted keys of that table, such as the device to check."""
    settings = build_preset(runtime or {}, "setting for the checkup").runtime
    hardware = Hardware.choose(settings)
    with restoring_torch_settings():
        hardware.configure(settings.threads)
        machine, steps = hardware.describe(), check_device(settings)
    card = find_card()
    drivers = {"cuda": torch.version.cuda, "nvidia driver": card and card.driver}
    machine.versions |= {name: version for name, version in drivers.items() if version}
    places = {"runs": runs_folder(), "presets": presets_folder(), "cache": cache_folder()}
    folders = {name: _try_folder(path) for name, path in places.items()}
    warnings = [
        f"Only {format_bytes(folder.free_bytes)} are free for the {name}."
        for name, folder in folders.items()
        if folder.free_bytes is not None and folder.free_bytes < LITTLE_ROOM_BYTES
    ]
    tried: list[Folder | DeviceCheck] = [*folders.values(), *steps.values()]
    return MachineReport(
        machine=machine,
        memory_bytes=hardware.capacity_bytes,
        cpu_limits=cpu_limits(),
        folders=folders,
        steps=steps,
        warnings=[*filter(None, [fallback_warning(settings.device)]), *warnings],
        faults=[each.fault for each in tried if each.fault],
    )


def _try_folder(path: Path) -> Folder:
    try:
        path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=path) as scratch:
            is_leased = isinstance(lock_at(Path(scratch, "lock")), SoftFileLease)
        free = shutil.disk_usage(path).free
    except OSError as error:
        remedy = "Set BIRT_TUI_HOME to a folder that can be."
        return Folder(path=path, fault=f"{path} cannot be written: {error.strerror}. {remedy}")
    return Folder(path=path, free_bytes=free, lock="lease" if is_leased else "system")
