"""What is known of a preset's backbone without building it, and so without torch."""

from collections.abc import Iterator
from typing import TypeVar

from birt_engine.backbones.architecture import Origin
from birt_engine.backbones.pretrained_sizes import PretrainedSizes
from birt_engine.backbones.stems import Conflict, Stem, stem_named
from birt_engine.config.schema.common import CommonSettings

Settings = TypeVar("Settings", bound=CommonSettings)


def settled(preset: Settings, origin: Origin | None = None) -> Settings:
    """With what it leaves to a pretrained model filled in: the resize filter, and g's precision.

    Without the `origin` that a run recorded, the filter comes from the model's own files.
    """
    data, model = preset.data, preset.model
    if data.interpolation == "auto":
        if origin:
            data = data.model_copy(update={"interpolation": origin.architecture.interpolation})
        elif sizes := PretrainedSizes.of(preset):
            data = data.model_copy(update={"interpolation": sizes.shape.interpolation})
    if origin and origin.precision:
        model = model.model_copy(update={"encoder_precision": origin.precision})
    return preset.model_copy(update={"data": data, "model": model})


def sizes_of(preset: CommonSettings) -> PretrainedSizes | Stem:
    return PretrainedSizes.of(preset) or stem_named(preset.model.stem)(preset)


def backbone_conflicts(preset: CommonSettings) -> Iterator[Conflict]:
    """Those that show without opening a pretrained model's files."""
    if not preset.model.pretrained:
        if preset.model.second_encoder:
            yield "model.second_encoder", "model.pretrained", "needs model.pretrained beside it"
        yield from stem_named(preset.model.stem)(preset).conflicts()
        return
    for name in ("replay_flip", "replay_shift"):
        if getattr(preset.augment, name):
            yield f"augment.{name}", "model.pretrained", "must be 0 with a pretrained model"
    if preset.model.stem != "patches":
        yield "model.stem", "model.pretrained", "must be patches with a pretrained model"


def is_frozen_from_start(preset: CommonSettings) -> bool:
    """Whether g is, so that its outputs stand for the images."""
    return bool(preset.model.pretrained) or stem_named(preset.model.stem).is_frozen


def representation_shape(preset: CommonSettings) -> tuple[int, int]:
    """g's output for one image: tokens, and numbers per token."""
    return sizes_of(preset).row_shape


def feature_width(preset: CommonSettings) -> int:
    """Of what the head takes."""
    return sizes_of(preset).feature_width


def count_parameters(preset: CommonSettings, channels: int, classes: int) -> int:
    return sizes_of(preset).parameters(channels, classes)
