"""Two short tasks of the digits on a device, against the CPU's plainest arithmetic."""

from typing import Any

import torch
from pydantic import BaseModel

from birt_engine.backbones.factory import build_backbone
from birt_engine.config.presets.loading import load_preset
from birt_engine.data.tasks.stream import load_stream
from birt_engine.runs.events import Event, Stepped
from birt_engine.training.hardware import Hardware
from birt_engine.training.learner.learner import Learner
from birt_engine.training.loop.trainer import Trainer

TOLERANCES = {"fp32": 2e-3, "bf16": 0.1}  # of a step's loss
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
RECIPES: dict[str, dict[str, Any]] = {
    "patches and Adam": {},
    "convolutions and Muon": {
        "model.stem": "conv",
        "model.encoder_blocks": 0,
        "model.patch_overlap": 0,
        "training.optimizer": "muon",
    },
}


class DeviceCheck(BaseModel):
    steps: int = 0
    difference: float | None = None  # the largest in a step's loss, as a share of it
    fault: str | None = None


def check_device(hardware: Hardware) -> dict[str, DeviceCheck]:
    return {name: _compare(name, _SHORT | recipe, hardware) for name, recipe in RECIPES.items()}


def _compare(name: str, settings: dict[str, Any], hardware: Hardware) -> DeviceCheck:
    host = Hardware(torch.device("cpu"), bf16=False, graphs=False)
    where = f"With {name} on {hardware.device.type},"
    remedy = "Try another version of torch, or set runtime.device to cpu."
    try:
        expected = _losses(settings | {"model.fast_attention": False}, host)
        difference = float((_losses(settings, hardware) / expected - 1).abs().max())
    except Exception as error:  # whatever a driver raises is the finding
        return DeviceCheck(
            fault=f"{where} training failed. {remedy} {type(error).__name__}: {error}"
        )
    agrees = difference <= TOLERANCES["bf16" if hardware.bf16 else "fp32"]
    fault = None if agrees else f"{where} a loss is {difference:.1%} off the CPU's. {remedy}"
    return DeviceCheck(steps=len(expected), difference=difference, fault=fault)


class _Listener:
    """A trainer's host that keeps the losses, and saves nothing."""

    image_bytes = 0

    def __init__(self) -> None:
        self.losses: list[float] = []

    def emit(self, event: Event) -> None:
        if isinstance(event, Stepped):
            self.losses += event.losses["total"]

    def poll(self, *_: object) -> None:
        """Nothing stops it."""

    task_ended = memory_changed = poll


def _losses(settings: dict[str, Any], hardware: Hardware) -> torch.Tensor:
    preset, listener = load_preset("digits", settings), _Listener()
    stream = load_stream(preset, listener.poll)
    backbone = build_backbone(preset, stream.channels, len(stream.class_names))
    Trainer(preset, Learner(preset, backbone.to(hardware.device)), stream, hardware, listener).run()
    return torch.tensor(listener.losses)
