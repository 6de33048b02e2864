"""What the checks train with: a temporary home, digits as files, and a tiny random ViT."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from PIL import Image

from birt_engine.backbones.architecture import WEIGHTS_FILE
from birt_engine.common.progress import no_progress
from birt_engine.common.tensor_files import write_tensors
from birt_engine.config.presets.loading import load_preset
from birt_engine.data.tasks.stream import load_stream

_IMAGES_PER_CLASS = 12
_WIDTH, _BLOCKS, _PATCH = 16, 3, 2


@contextmanager
def temporary_home() -> Iterator[Path]:
    before = os.environ.get("BIRT_TUI_HOME", "")  # empty counts as unset
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["BIRT_TUI_HOME"] = folder
        try:
            yield Path(folder)
        finally:
            os.environ["BIRT_TUI_HOME"] = before


def write_digits(folder: Path, labels: Iterable[int]) -> str:
    digits = load_stream(load_preset("digits"), no_progress).train
    for label in labels:
        (folder / str(label)).mkdir(parents=True)
        for index, pixels in enumerate(digits.pixels[digits.rows_of(label)[:_IMAGES_PER_CLASS]]):
            Image.fromarray(pixels[0].numpy()).save(folder / str(label) / f"{index}.png")
    return str(folder)


def write_random_model(folder: Path) -> str:
    """In the format of transformers."""
    attention = [f"attention.attention.{part}" for part in ("query", "key", "value")]
    matrices = [*attention, "attention.output.dense", "intermediate.dense", "output.dense"]
    block: dict[str, tuple[int, ...]] = dict.fromkeys(matrices, (_WIDTH, _WIDTH))
    block |= dict.fromkeys(["layernorm_before", "layernorm_after"], (_WIDTH,))
    layers = {f"encoder.layer.{n}.{name}": block[name] for n in range(_BLOCKS) for name in block}
    layers["embeddings.patch_embeddings.projection"] = _WIDTH, 3, _PATCH, _PATCH
    layers["layernorm"] = (_WIDTH,)
    shapes = {f"{name}.weight": shape for name, shape in layers.items()}
    shapes |= {"embeddings.cls_token": (1, 1, _WIDTH)}
    shapes |= {"embeddings.position_embeddings": (1, 17, _WIDTH)}
    generator = torch.Generator().manual_seed(0)
    weights = {
        name: torch.randn(shape, generator=generator) / 4 if shape[1:] else torch.ones(shape)
        for name, shape in shapes.items()
    }
    biases = {f"{name}.bias": torch.zeros(_WIDTH) for name in layers}
    write_tensors(folder / WEIGHTS_FILE, weights | biases)
    config = {
        "model_type": "vit",
        "hidden_size": _WIDTH,
        "intermediate_size": _WIDTH,
        "num_hidden_layers": _BLOCKS,
        "num_attention_heads": 2,
        "patch_size": _PATCH,
        "layer_norm_eps": 1e-6,
    }
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    return str(folder)
