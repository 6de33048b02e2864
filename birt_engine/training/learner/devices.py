"""Choosing the device to compute on, and saying why a GPU cannot be used."""

import re
import warnings

import torch

from birt_engine.common.errors import InputError
from birt_engine.common.nvidia import find_card, why_unseen, why_unsupported

_REMEDY = "To do without, use --device auto, or set runtime.device to auto."


def pick_device(choice: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9][0-9]?))?", choice := choice.strip().lower()):
        raise InputError(
            f"No device {choice}", "Choose auto, cpu, mps, cuda, or a GPU like cuda:1."
        )
    if choice == "cpu":  # without waking any accelerator's driver
        return torch.device("cpu")
    kind, _, number = choice.partition(":")
    if number and _sees_cuda() and int(number) >= (count := torch.cuda.device_count()):
        there = ", ".join(f"cuda:{index}" for index in range(count))
        raise InputError(f"No {choice} device", f"torch finds only {there}.\n{_REMEDY}")
    index = int(number) if number else None
    has_cuda = _sees_cuda() and not _why_unsupported(index)
    present = {"cuda": has_cuda, "mps": torch.backends.mps.is_available()}
    if choice == "auto":
        return torch.device(next((name for name in present if present[name]), "cpu"))
    if not present[kind]:
        cause = (kind == "cuda" and cuda_obstacle(index)) or "torch finds none here."
        raise InputError(f"No {choice} device", f"{cause}\n{_REMEDY}")
    return torch.device(choice)


def _sees_cuda() -> bool:
    with warnings.catch_warnings(action="ignore"):  # `cuda_obstacle` says it, with the remedy
        return torch.cuda.is_available()


def _why_unsupported(index: int | None) -> str | None:
    """torch calls a card available even when its first kernel would fail."""
    return why_unsupported(torch.cuda.get_device_capability(index), torch.cuda.get_arch_list())


def cuda_obstacle(index: int | None = None) -> str | None:
    if _sees_cuda():
        reason = _why_unsupported(index)
        return reason and f"torch cannot use the {torch.cuda.get_device_name(index)}: {reason}"
    card = find_card()
    return card and f"torch cannot use the {card.name}: {why_unseen(card, torch.version.cuda)}"
