"""Adapts a finished run's preset to another folder of images, to teach or evaluate it there."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from birt_engine.common.errors import PresetError, Problem
from birt_engine.config.presets.fields import flatten, preset_fields, settings_of
from birt_engine.config.presets.loading import anchor_path, build_preset
from birt_engine.config.presets.preset import Preset
from birt_engine.config.presets.toml_text import format_value
from birt_engine.config.schema.data import PROTOCOL_KEYS
from birt_engine.methods.registry import find_method

_OF_ONE_RUN = (
    "class_order",
    "domain_order",
    "train_per_class",
    "test_per_class",
    "validation_share",
    "scenario",
    *PROTOCOL_KEYS,
)
_OF_ONE_PATH = (
    "exclude",
    "labels",
    "label_column",
    "train",
    "test",
    "validation",
    "domain_level",
)
# What the weights and the stored rows were made with, and what the new path decides.
_FIXED = (
    "method",
    "model.",
    "memory.codec",
    "memory.codes",
    "data.dataset",
    "data.path",
    "data.image_size",
    "data.resize",
    "data.interpolation",
    "data.tasks",
)
_FREE = (
    "model.dropout",
    "model.attention_dropout",
    "model.fast_attention",
    "model.encoder_precision",
)


def for_other_images(preset: Preset, path: str | Path, overrides: Mapping[str, Any]) -> Preset:
    """Refuses, by name, the overrides that a trained model cannot follow."""
    data, settings = preset.data, settings_of(preset)
    if not find_method(preset.method):  # evaluating needs no plug-in
        settings = {k: v for k, v in settings.items() if k in preset_fields() and k != "method"}
    settings |= anchor_path(
        {"data.dataset": "folder", "data.path": path, "data.tasks": 1}, Path.cwd()
    )
    dropped = list(_OF_ONE_RUN)
    if settings["data.path"] == data.path:
        dropped.remove("scenario")  # it says which folders are classes
    else:
        dropped += _OF_ONE_PATH
        dropped += ["classes"] if data.classes == "filename" else []
        dropped += ["group"] if data.group == "none" else []
    settings |= {f"data.{name}": None for name in dropped} | {"evaluation.every_steps": None}
    source = f"of {preset.name}, with its overrides"
    asked = anchor_path(flatten(overrides), Path.cwd())
    problems = [
        Problem(
            key,
            f"cannot change in a trained run; it stays {format_value(settings[key]) or 'unset'}",
        )
        for key, value in asked.items()
        if key.startswith(_FIXED) and key not in _FREE and settings.get(key, value) != value
    ]
    if problems:
        raise PresetError(source, problems)
    return build_preset(settings | asked, source)
