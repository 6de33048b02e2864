"""The preset of a model's version: that of `learn`, or its parent's, with the user's changes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from birt_engine.common.errors import PresetError, Problem
from birt_engine.config.presets.fields import flatten
from birt_engine.config.presets.loading import load_preset
from birt_engine.config.presets.other_images import for_other_images
from birt_engine.config.presets.preset import Preset
from birt_engine.config.schema.data import PROTOCOL_KEYS
from birt_engine.memory.codecs import codec_for
from birt_engine.methods.registry import find_method

# Keys that divide or thin out a benchmark's data. A model learns every photo that it is given.
_OF_BENCHMARKS = {
    *("tasks", "class_order", *PROTOCOL_KEYS, "evaluation.every_steps"),
    *("train_per_class", "test_per_class", "test_share", "validation_share"),
}


def checked_settings(overrides: Mapping[str, Any] | None) -> dict[str, Any]:
    settings = flatten(overrides or {})
    if unusable := [key for key in settings if key.removeprefix("data.") in _OF_BENCHMARKS]:
        message = "has no use in a model, which learns every photo at once"
        raise PresetError("of the model", [Problem(key, message) for key in unusable])
    # A budget in bytes would silently outrank the number of rows that was asked for.
    return {"memory.bytes": None} | settings if "memory.size" in settings else settings


def first_preset(name: str, path: str | Path, settings: Mapping[str, Any]) -> Preset:
    preset = load_preset("learn", {"name": name, **settings, "data.path": path})
    problems = []
    if find_method(preset.method) != "birt":
        problems.append(Problem("method", "must be birt; `birt-tui run photos` takes others"))
    if not preset.model.pretrained:
        problems.append(Problem("model.pretrained", "must be set"))
    if codec_for(preset.memory).book_bytes(1, 1):
        problems.append(Problem("memory.codec", "must not be fitted to the photos, to erase them"))
    if problems:
        raise PresetError("learn with its overrides", problems)
    return preset


def next_preset(parent: Preset, path: str | Path | None, settings: Mapping[str, Any]) -> Preset:
    """`path` is where the change's photos lie, if it has any."""
    inherited = {"augment.flip": parent.flip_probability, "memory.thumbnails": False}
    path = path or parent.data.path or "."
    return for_other_images(parent, path, {**inherited, **settings, "finetune.source": "memory"})
