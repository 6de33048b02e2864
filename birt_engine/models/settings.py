"""The preset of a change: that of `learn`, or its parent's, with the user's own settings."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from birt_engine.common.errors import PresetError, Problem
from birt_engine.common.text import printable
from birt_engine.config.presets.fields import flatten, settings_of
from birt_engine.config.presets.loading import load_preset
from birt_engine.config.presets.other_images import for_other_images
from birt_engine.config.presets.preset import Preset
from birt_engine.config.schema.data import PROTOCOL_KEYS
from birt_engine.memory.codecs import codec_for
from birt_engine.methods.registry import find_method
from birt_engine.runs.folder import Run

# Keys that divide or thin out a benchmark's data. A model learns every photo that it is given.
_OF_BENCHMARKS = {
    *("tasks", "class_order", *PROTOCOL_KEYS, "evaluation.every_steps"),
    *("train_per_class", "test_per_class", "test_share", "validation_share"),
}
_OF_THE_USER = ("seed", "runtime.", "keep.max_error", "keep.unknown_share", "data.white_level")
_OF_A_LEARNT_MODEL = ("data.image_size", "data.resize", "memory.bytes", "memory.size")


def checked_settings(overrides: Mapping[str, Any] | None, fast: bool = False) -> dict[str, Any]:
    settings = flatten(overrides or {})
    if fast and settings.setdefault("model.second_encoder", None):
        raise PresetError("of the model", [Problem("model.second_encoder", "contradicts --fast")])
    if unusable := [key for key in settings if key.removeprefix("data.") in _OF_BENCHMARKS]:
        message = "has no use in a model, which learns every photo at once"
        raise PresetError("of the model", [Problem(key, message) for key in unusable])
    if settings.get("memory.thumbnails"):
        raise PresetError(
            "of the model", [Problem("memory.thumbnails", "a model keeps no pictures")]
        )
    # A budget in bytes would silently outrank the number of rows that was asked for.
    return {"memory.bytes": None} | settings if "memory.size" in settings else settings


def first_preset(name: str, path: str | Path, settings: Mapping[str, Any]) -> Preset:
    """A network that the user names stands alone, unless they name a second one too."""
    alone = {"model.second_encoder": None} if "model.pretrained" in settings else {}
    preset = load_preset("learn", {"name": name, **alone, **settings, "data.path": path})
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


def reencoded_preset(parent: Run, settings: Mapping[str, Any]) -> Preset:
    """Today's `learn`, with what the model's user chose about its photos and its answers."""
    kept = _OF_THE_USER + (_OF_A_LEARNT_MODEL if parent.finished().saved.refits else ())
    own = {key: value for key, value in settings_of(parent.preset).items() if key.startswith(kept)}
    return first_preset(parent.preset.name, parent.preset.data.path or ".", {**own, **settings})


def next_preset(parent: Preset, path: str | Path | None, settings: Mapping[str, Any]) -> Preset:
    """`path` is where the change's photos lie, if it has any."""
    inherited = {
        "augment.flip": parent.flip_probability,  # its default depends on the data set
        "data.hold_out": "name",
        "finetune.source": "memory",
    }
    preset = for_other_images(parent, path or parent.data.path or ".", {**inherited, **settings})
    if preset.finetune.source != "memory":
        problem = Problem("finetune.source", "must be memory, as a lesson has no old images")
        raise PresetError(preset.name, [problem])
    return preset


def lesson_settings(parent: Run, path: str | Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    """With the name and the learning rate of a run's lesson, which its preset must show."""
    name = f"{parent.record.name} + {printable(os.path.basename(os.path.abspath(path)))}"
    rate = settings.get("lesson.learning_rate", parent.preset.lesson.learning_rate)
    return {
        "name": name if len(name) <= 200 else f"{name[:60]}…{name[-139:]}",
        "training.learning_rate": rate or parent.preset.training.learning_rate,
        **settings,
    }


def adopted_preset(preset: Preset, name: str) -> Preset:
    """For a model that is made from a run or a pack. Devices and trackers belong to a machine."""
    local = {key: None for key in settings_of(preset) if key.startswith("runtime.")}
    return next_preset(preset, None, local | {"name": name, "memory.thumbnails": False})
