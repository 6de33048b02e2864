"""Letting a method add its own modules to a new backbone, and freeze parts of it."""

import torch
from torch import nn

from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.classifier import Head
from birt_engine.common.errors import InputError
from birt_engine.common.randomness import generator_for, reseed
from birt_engine.config.presets.preset import Preset
from birt_engine.methods.registry import method_named


def add_method_modules(backbone: Backbone, preset: Preset) -> None:
    """To a backbone on the CPU. Their random weights depend on the preset's seed alone."""
    if not preset.traits.builds_modules:
        return
    try:
        method = method_named(preset.method)
    except InputError as error:
        raise InputError(
            f"The model needs the method {preset.method}",
            f"The method's own modules are part of it. {error.message}",
        ) from error
    cached = _structure(backbone.encoder) if backbone.is_frozen else None
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        reseed(torch.default_generator, generator_for(preset.seed, "the method's modules"))
        method.build_modules(preset, backbone)
    backbone.eval()
    if cached is not None and cached != _structure(backbone.encoder):
        raise InputError(
            f"The method {preset.method} changes g, whose outputs are cached",
            "The change would have no effect. Make it in backbone.classifier, and move the blocks "
            "that it needs there: return a lower encoder_blocks from imposed_model.",
        )
    if not isinstance(backbone.classifier.head, Head):
        raise InputError(
            f"The head of the method {preset.method} cannot grow with a lesson",
            "Make it a subclass of birt_engine.methods.Head.",
        )


def _structure(encoder: nn.Module) -> list[object]:
    """All that a method could change: modules, their hooks, and weights."""
    modules = (
        (part, vars(part).get("forward"), len(part._forward_pre_hooks), len(part._forward_hooks))
        for part in encoder.modules()
    )
    return [*modules, *((id(w), w._version, w.requires_grad) for w in encoder.parameters())]
