"""A few steps of each kind of backbone on a device, against the CPU's plainest arithmetic."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel

from birt_engine.checks.sandbox import temporary_home, write_digits, write_random_model
from birt_engine.config.presets.loading import load_preset
from birt_engine.config.schema.runtime import Runtime
from birt_engine.models.api import learn
from birt_engine.models.execution import train
from birt_engine.runs.lookup import open_run
from birt_engine.runs.summary import RunSummary
from birt_engine.training.hardware import Hardware

Settings = dict[str, Any]
TOLERANCES = {"fp32": 2e-3, "bf16": 0.1}  # of a step's loss
_PLAIN_CPU = {"runtime.device": "cpu", "model.fast_attention": False}
_SHORT = {
    "data.tasks": 2,
    "data.train_per_class": 1,  # so that rounding cannot change the herding order
    "data.test_per_class": 2,
    "model.width": 32,
    "model.heads": 8,
    "training.epochs": 5,
    "memory.size": 10,
    "finetune.epochs": 1,
    "noise.representation.probability": 0.5,
    "noise.attention.probability": 0.0,  # each kind of device draws its own
}
_FROM_SCRATCH: dict[str, Settings] = {
    "patches and Adam": {},
    "convolutions and Muon": {
        "model.stem": "conv",
        "model.encoder_blocks": 0,
        "model.patch_overlap": 0,
        "training.optimizer": "muon",
    },
    "filters": {
        "model.stem": "filters",
        "model.encoder_blocks": 0,
        "model.filters": 4,
        "model.regions": 2,
        "model.stem_channels": 4,
        "loss.consistency": 0.0,  # where f_s equals f_w, rounding alone directs this gradient
    },
}
_SHORT_LEARN = {
    "data.image_size": 8,
    "model.tokens": 9,
    "model.encoder_precision": "fp32",
    "training.epochs": 1,
    "training.min_steps": 10,
}


class DeviceCheck(BaseModel):
    steps: int = 0
    difference: float | None = None  # the largest in a step's loss, as a share of it
    fault: str | None = None


def check_device(runtime: Runtime) -> dict[str, DeviceCheck]:
    """It leaves no run and no cache behind."""
    recipes: dict[str, Callable[[Settings, Path], RunSummary]] = {
        name: partial(_train_digits, recipe) for name, recipe in _FROM_SCRATCH.items()
    }
    recipes["a pretrained network, by learn"] = _learn_digits
    return {name: _compare(name, recipe, runtime) for name, recipe in recipes.items()}


def _train_digits(recipe: Settings, settings: Settings, _home: Path) -> RunSummary:
    return train(load_preset("digits", _SHORT | recipe | settings))


def _learn_digits(settings: Settings, home: Path) -> RunSummary:
    keys = "model.pretrained", "model.second_encoder"
    network = dict.fromkeys(keys, write_random_model(home / "vit"))
    return learn(write_digits(home / "digits", range(2)), _SHORT_LEARN | network | settings)


def _compare(
    name: str, recipe: Callable[[Settings, Path], RunSummary], runtime: Runtime
) -> DeviceCheck:
    def losses(settings: Settings) -> torch.Tensor:
        with temporary_home() as home:  # or the second run would find the first one's cache
            if (summary := recipe(settings, home)).status != "finished":
                raise RuntimeError(summary.cause)
            curves = open_run(summary.id).history().curves.values()
            return torch.tensor([loss for curve in curves for loss in curve.losses["total"]])

    hardware = Hardware.choose(runtime)
    chosen = {f"runtime.{key}": value for key, value in runtime if key != "trackers"}
    where = f"With {name} on {hardware.device.type},"
    remedy = "Try another version of torch, or set runtime.device to cpu."
    try:
        expected = losses(_PLAIN_CPU)
        difference = float((losses(chosen) / expected - 1).abs().max())
    except Exception as error:  # whatever a driver raises is the finding
        return DeviceCheck(fault=f"{where} training failed. {remedy} {error}")
    agrees = difference <= TOLERANCES["bf16" if hardware.bf16 else "fp32"]
    fault = None if agrees else f"{where} a loss is {difference:.1%} off the CPU's. {remedy}"
    return DeviceCheck(steps=len(expected), difference=difference, fault=fault)
