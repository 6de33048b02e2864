"""Checking that the sizes which a version from elsewhere claims are those of its tensors."""

import torch
from safetensors import SafetensorError, safe_open

from birt_engine.backbones.factory import build_backbone
from birt_engine.common.errors import InputError
from birt_engine.runs.folder import Run
from birt_engine.runs.saved_files import BASE_FILE, WEIGHTS_FILE


def check_sizes(run: Run) -> None:
    """Without allocating the network, which a false claim could make as large as it likes."""
    prepared, preset = run.finished().prepared, run.preset
    stored: dict[str, list[int]] = {}
    origin = prepared.pretrained
    try:
        for name in (BASE_FILE, WEIGHTS_FILE):
            with safe_open(run.path / name, "pt") as file:
                stored |= {key: file.get_slice(key).get_shape() for key in list(file.keys())}
        networks = [each for each in (origin, origin and origin.second) if each]
        blocks = sum(each.architecture.blocks for each in networks) or preset.model.blocks
        if blocks > len(stored):
            raise ValueError("it has fewer blocks than it claims")
        with torch.device("meta"):
            network = build_backbone(preset, prepared.channels, len(prepared.class_names), origin)
        # A method's own modules rename and add tensors, but leave most of the network as it is.
        claimed = network.state_dict()
        if sum(each.numel() for each in claimed.values()) > 2 * sum(map(_count, stored.values())):
            raise ValueError("its network is larger than its weights")
        for key, weight in claimed.items():
            if (
                stored.get(key, shape := list(weight.shape)) != shape
                and not preset.traits.builds_modules
            ):
                raise ValueError(f"{key} has the shape {stored[key]}, and not {shape}")
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        message = f"The sizes that it claims do not match its tensors: {error}."
        raise InputError("The model is damaged", message) from error


def _count(shape: list[int]) -> int:
    return torch.Size(shape).numel()
