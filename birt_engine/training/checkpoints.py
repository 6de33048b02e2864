"""Checkpoint files: written atomically, pruned, and loaded without running any code."""

from pathlib import Path
from typing import Any, TypedDict

import torch

from birt_engine.errors import InputError
from birt_engine.files import PARTIAL_SUFFIX, replacing

KEPT_CHECKPOINTS = 2


class Checkpoint(TypedDict):
    log_length: int  # bytes of the event log that lead up to this state
    threads: int
    data_fingerprint: str
    trainer: dict[str, Any]


def _oldest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9]" * 8 + ".pt"))


def save_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    earlier = _oldest_first(folder)
    number = int(earlier[-1].stem) + 1 if earlier else 1
    with replacing(folder / f"{number:08}.pt") as file:
        torch.save(checkpoint, file)
    for outdated in [
        *_oldest_first(folder)[:-KEPT_CHECKPOINTS],
        *folder.glob(f".*{PARTIAL_SUFFIX}"),
    ]:
        outdated.unlink()


def load_checkpoint(folder: Path, log_length: int) -> Checkpoint | None:
    """The newest that opens and that the event log reaches. None if the run never saved one."""
    faults = []
    for path in reversed(_oldest_first(folder)):
        try:
            checkpoint: Checkpoint = torch.load(path, map_location="cpu", weights_only=True)
            if checkpoint["log_length"] <= log_length:
                return checkpoint
            faults.append(f"{path.name} is ahead of the event log, which has been cut.")
        except Exception:  # a damaged archive can raise nearly anything
            faults.append(f"{path.name} is damaged, or holds more than tensors and plain values.")
    if faults:
        remedy = "Remove them to train the run again from its start."
        raise InputError(f"No usable checkpoint in {folder}", "\n".join([*faults, remedy]))
    return None
