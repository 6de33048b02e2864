"""Choosing the device to compute on, and saying why a GPU cannot be used."""

import warnings

import torch

from birt_engine.common.errors import InputError
from birt_engine.common.nvidia import find_card, why_unseen, why_unsupported


def pick_device(choice: str) -> torch.device:
    if choice == "cpu":  # without waking any accelerator's driver
        return torch.device("cpu")
    has_cuda = _sees_cuda() and not _why_unsupported()
    present = {"cuda": has_cuda, "mps": torch.backends.mps.is_available()}
    if choice == "auto":
        return torch.device(next((name for name in present if present[name]), "cpu"))
    if not present.get(choice):
        cause = (choice == "cuda" and cuda_obstacle()) or "torch finds none here."
        remedy = "To do without, set runtime.device to auto, or resume with --device auto."
        raise InputError(f"No {choice} device", f"{cause}\n{remedy}")
    return torch.device(choice)


def _sees_cuda() -> bool:
    with warnings.catch_warnings(action="ignore"):  # `cuda_obstacle` says it, with the remedy
        return torch.cuda.is_available()


def _why_unsupported() -> str | None:
    """torch calls a card available even when its first kernel would fail."""
    return why_unsupported(torch.cuda.get_device_capability(), torch.cuda.get_arch_list())


def cuda_obstacle() -> str | None:
    if _sees_cuda():
        reason = _why_unsupported()
        return reason and f"torch cannot use the {torch.cuda.get_device_name()}: {reason}"
    card = find_card()
    return card and f"torch cannot use the {card.name}: {why_unseen(card, torch.version.cuda)}"
