"""Filling a pretrained backbone from a checkpoint's files."""

import hashlib
import math
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from birt_engine.backbones.architecture import (
    Architecture,
    Origin,
    all_families,
    read_architecture,
    weight_files,
)
from birt_engine.backbones.cpu_linears import choose_precision
from birt_engine.backbones.hub import check_cached_model, fetch_model
from birt_engine.backbones.pretrained import PretrainedBackbone
from birt_engine.backbones.pretrained_sizes import second_preset
from birt_engine.backbones.sizes import settled
from birt_engine.common.errors import InputError
from birt_engine.common.files import file_sha256
from birt_engine.common.progress import Progress, no_progress
from birt_engine.common.text import printable
from birt_engine.config.schema.common import CommonSettings


def load_pretrained(
    preset: CommonSettings,
    folder: Path,
    classes: int,
    device: torch.device | None = None,
    recorded: Origin | None = None,
    progress: Progress = no_progress,
) -> tuple[PretrainedBackbone, Origin]:
    """It is left on the CPU. `device` is where it will run, and `recorded` how its run began.

    A second encoder is downloaded if need be.
    """
    second = second_origin = None
    if preset.model.second_encoder:
        other = fetch_model(preset.model.second_encoder, progress)
        settings = second_preset(preset, read_architecture(other))
        began = recorded.second if recorded else None
        second, second_origin = load_pretrained(settings, other, 1, device, began)
    shape, files = read_architecture(folder), weight_files(folder)
    name = str(preset.model.pretrained)
    is_from_hub = Path(name) != folder
    try:
        hashes = {file: file_sha256(folder / file) for file in files}
        if is_from_hub:
            check_cached_model(name, folder, hashes)
        origin = Origin(
            name=name,
            revision=folder.name if is_from_hub else None,
            sha256=_joined(list(hashes.values())),
            architecture=shape,
            precision=choose_precision(
                preset.model.encoder_precision, device or torch.device("cpu")
            ),
            second=second_origin,
        )
        if recorded:
            _refuse_other_weights(origin, recorded)
            origin = recorded
        backbone = PretrainedBackbone(settled(preset, origin), shape, classes, second)
        weights, their_names = _read(folder, files, shape)
        _fill(backbone, weights, shape)
    except (OSError, KeyError, RuntimeError, SafetensorError) as error:
        message = f"{type(error).__name__}: {error}\nIt must hold the weights of its config.json."
        place = folder if files[1:] else folder / files[0]
        raise InputError(f"Cannot read {place}", message) from error
    if weights:
        raise InputError(
            f"Cannot use the model in {folder}",
            f"Its config.json has no place for {len(weights)} of its tensors, such as "
            f"{printable(their_names[min(weights)])}, so its features would be wrong. Choose a "
            "plain model for model.pretrained.",
        )
    return backbone.eval(), origin


def _refuse_other_weights(found: Origin, recorded: Origin) -> None:
    if found.sha256 != recorded.sha256:
        revision = f", revision {recorded.revision}" if recorded.revision else ""
        raise InputError(
            "The pretrained model of the run has changed",
            f"It began with {recorded.name}{revision}, of SHA-256 {recorded.sha256}. "
            "Restore those weights, or start a new run.",
        )


def _joined(hashes: list[str]) -> str:
    """One file's own hash, or the hash of the shards' hashes."""
    return hashlib.sha256("".join(hashes).encode()).hexdigest() if hashes[1:] else hashes[0]


def _read(
    folder: Path, files: list[str], shape: Architecture
) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors that play a part in an image's features, and the checkpoint's name for each."""
    weights, their_names = {}, {}
    for file in files:
        with safe_open(folder / file, "pt") as tensors:
            for theirs in tensors.keys():  # noqa: SIM118
                if ours := all_families()[shape.family].our_name(theirs):
                    weights[ours], their_names[ours] = tensors.get_tensor(theirs), theirs
    return weights, their_names


@torch.no_grad()
def _fill(backbone: PretrainedBackbone, weights: dict[str, Tensor], shape: Architecture) -> None:
    """Takes what it uses out of `weights`."""
    g, f = backbone.encoder, backbone.classifier
    layers = {f"blocks.{index}": block for index, block in enumerate([*g.blocks, *f.blocks])}
    if shape.pooling == "attention":  # a zero stands in the class token's place
        layers["pooling"] = layers.popitem()[1]
        positions = F.pad(weights.pop("positions"), (0, 0, 1, 0))
    else:
        g.class_token.copy_(weights.pop("class_token"))
        positions = weights.pop("positions")[0]
    antialias = all_families()[shape.family].antialiases_positions
    g.positions.copy_(_resized(positions.float(), len(g.positions), antialias))
    for name in layers:
        _complete_block(weights, name, shape.width)
    for name, layer in (layers | {"patches": g.patches, "norm": f.norm}).items():
        _load(layer, weights, name)


def _load(layer: nn.Module, weights: dict[str, Tensor], name: str) -> None:
    layer.load_state_dict({key: weights.pop(f"{name}.{key}") for key in layer.state_dict()})


def _complete_block(weights: dict[str, Tensor], block: str, width: int) -> None:
    """Join its queries, keys and values, and give it the biases and scales that it lacks."""
    for kind in ("weight", "bias"):
        if f"{block}.query.{kind}" in weights:
            parts = [weights.pop(f"{block}.{part}.{kind}") for part in ("query", "key", "value")]
            weights[f"{block}.qkv.{kind}"] = torch.cat(parts)
    weights.setdefault(f"{block}.qkv.bias", torch.zeros(3 * width))
    for scale in ("attention_scale", "mlp_scale"):
        weights.setdefault(f"{block}.{scale}", torch.ones(width))


def _resized(positions: Tensor, tokens: int, antialias: bool) -> Tensor:
    """The class token's position, and the grid of the others at another size."""
    if len(positions) == tokens:
        return positions
    grid = positions[1:].T.unflatten(1, (math.isqrt(len(positions)), -1))
    resized = F.interpolate(grid[None], math.isqrt(tokens - 1), mode="bicubic", antialias=antialias)
    return torch.cat([positions[:1], resized[0].flatten(1).T])
