"""Filling a pretrained backbone from a file in the format of transformers."""

import math
from pathlib import Path

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor

from birt_engine.backbones.architecture import WEIGHTS_FILE, Origin, read_architecture
from birt_engine.backbones.hub import check_cached_model
from birt_engine.backbones.pretrained import PretrainedBackbone
from birt_engine.common.errors import InputError
from birt_engine.common.files import file_sha256
from birt_engine.common.tensor_files import under
from birt_engine.common.text import printable
from birt_engine.config.schema.common import CommonSettings

# Each of a block's layers, and what the two families call it.
_THEIR_NAMES = {
    "attention_norm": ("layernorm_before", "norm1"),
    "output": ("attention.output.dense",),
    "mlp_norm": ("layernorm_after", "norm2"),
    "up": ("intermediate.dense", "mlp.fc1", "mlp.weights_in"),
    "down": ("output.dense", "mlp.fc2", "mlp.weights_out"),
}
_SCALES = {"attention_scale": "layer_scale1.lambda1", "mlp_scale": "layer_scale2.lambda1"}
# Tensors that play no part in an image's features. Any other that is left over is refused.
_NOT_NEEDED = ("classifier.", "decoder.", "pooler.", "embeddings.mask_token")


def load_pretrained(
    preset: CommonSettings, folder: Path, classes: int
) -> tuple[PretrainedBackbone, Origin]:
    shape, path = read_architecture(folder), folder / WEIGHTS_FILE
    backbone = PretrainedBackbone(preset, shape, classes)
    name = str(preset.model.pretrained)
    is_from_hub = Path(name) != folder
    try:
        sha256 = file_sha256(path)
        if is_from_hub:
            check_cached_model(name, folder, sha256)
        stored = safetensors.torch.load_file(path).items()
        weights = {key.removeprefix(f"{shape.family}."): w.float() for key, w in stored}
        _fill(backbone, weights)
    except (OSError, KeyError, RuntimeError, safetensors.SafetensorError) as error:
        message = f"{type(error).__name__}: {error}\nIt must hold the weights of its config.json."
        raise InputError(f"Cannot read {path}", message) from error
    if unused := sorted(key for key in weights if not key.startswith(_NOT_NEEDED)):
        raise InputError(
            f"Cannot use the model in {folder}",
            f"Its config.json has no place for {len(unused)} of its tensors, such as "
            f"{printable(unused[0])}, so its features would be wrong. Set model.pretrained to a "
            "plain ViT or DINOv2.",
        )
    revision = folder.name if is_from_hub else None
    return backbone.eval(), Origin(name=name, revision=revision, sha256=sha256, architecture=shape)


def _fill(backbone: PretrainedBackbone, theirs: dict[str, Tensor]) -> None:
    """Takes what it uses out of `theirs`."""
    g, f = backbone.encoder, backbone.classifier
    g.patches.load_state_dict(_take(theirs, "embeddings.patch_embeddings.projection"))
    g.class_token.copy_(theirs.pop("embeddings.cls_token"))
    g.positions.copy_(_resized(theirs.pop("embeddings.position_embeddings")[0], len(g.positions)))
    for index, block in enumerate([*g.blocks, *f.blocks]):
        block.load_state_dict(_block(theirs, f"encoder.layer.{index}"))
    f.norm.load_state_dict(_take(theirs, "layernorm"))


def _take(weights: dict[str, Tensor], layer: str) -> dict[str, Tensor]:
    """The layer's weight and bias, as far as they are there."""
    keys = under(layer, weights).keys() & {"weight", "bias"}
    return {key: weights.pop(f"{layer}.{key}") for key in keys}


def _block(theirs: dict[str, Tensor], block: str) -> dict[str, Tensor]:
    parts = [_take(theirs, f"{block}.attention.attention.{p}") for p in ("query", "key", "value")]
    ones = torch.ones(len(parts[0]["weight"]))
    ours = {
        "qkv.weight": torch.cat([part["weight"] for part in parts]),
        "qkv.bias": torch.cat([part.get("bias", 0 * ones) for part in parts]),
    }
    for name, their_names in _THEIR_NAMES.items():
        for their_name in their_names:
            ours |= {f"{name}.{k}": w for k, w in _take(theirs, f"{block}.{their_name}").items()}
    return ours | {name: theirs.pop(f"{block}.{scale}", ones) for name, scale in _SCALES.items()}


def _resized(positions: Tensor, tokens: int) -> Tensor:
    """The class token's position, and the grid of the others at another size."""
    if len(positions) == tokens:
        return positions
    grid = positions[1:].T.unflatten(1, (math.isqrt(len(positions)), -1))
    resized = F.interpolate(grid[None], math.isqrt(tokens - 1), mode="bicubic", align_corners=False)
    return torch.cat([positions[:1], resized[0].flatten(1).T])
