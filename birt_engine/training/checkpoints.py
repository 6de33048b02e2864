"""Checkpoint files: written atomically, pruned, and loaded without running any code."""

import zipfile
from pathlib import Path
from typing import Any, TypedDict

import torch

from birt_engine.common.errors import InputError
from birt_engine.common.files import remove, remove_partial_files, replacing
from birt_engine.common.out_of_memory import exhausted_memory
from birt_engine.runs.migrations import upgraded_checkpoint

KEPT_CHECKPOINTS = 2


class Checkpoint(TypedDict):
    log_length: int  # bytes of the event log that lead up to this state
    data_fingerprint: str
    trainer: dict[str, Any]


def _oldest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]" * 8 + ".pt"))


def save_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    remove_partial_files(folder)
    earlier = _oldest_first(folder)
    number = int(earlier[-1].stem) + 1 if earlier else 1
    with replacing(folder / f"{number:08}.pt") as file:
        torch.save(checkpoint, file)
    for outdated in _oldest_first(folder)[:-KEPT_CHECKPOINTS]:
        remove(outdated)


def load_checkpoint(folder: Path, log: bytes) -> tuple[Path, Checkpoint] | None:
    """The newest that opens and that the event log reaches. None if the run never saved one."""
    faults = []
    for path in reversed(_oldest_first(folder)):
        try:
            checkpoint = _read(path)
            if log[checkpoint["log_length"] - 1 : checkpoint["log_length"]] == b"\n":
                return path, checkpoint
            faults.append(f"{path.name} does not match the event log, which was cut or edited.")
        except Exception as error:  # a damaged archive can raise nearly anything
            if exhausted_memory(error):
                raise
            faults.append(f"{path.name} is damaged, or holds more than tensors and plain values.")
    if faults:
        remedy = "Remove them to train the run again from its start."
        raise InputError(f"No usable checkpoint in {folder}", "\n".join([*faults, remedy]))
    return None


def _read(path: Path) -> Checkpoint:
    with zipfile.ZipFile(path) as archive:
        if damaged := archive.testzip():  # torch.load does not look at the checksums
            raise zipfile.BadZipFile(damaged)
    checkpoint: Checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    checkpoint["trainer"] = upgraded_checkpoint(checkpoint["trainer"])
    return checkpoint


def discard_newer(resumed: Path) -> None:
    """They belong to events that are about to be rewound, and must not pass for the new ones'."""
    for path in _oldest_first(resumed.parent):
        if path > resumed:
            remove(path)
