"""The sizes of a preset's model, without building it."""

import math

from birt_engine.backbones.pretrained_sizes import PretrainedSizes
from birt_engine.config.schema.common import CommonSettings


def is_frozen_from_start(preset: CommonSettings) -> bool:
    """Whether g is, so that its outputs stand for the images."""
    return preset.model.stem == "filters" or bool(preset.model.pretrained)


def count_patches(preset: CommonSettings) -> int:
    return (preset.data.image_size // preset.model.patch_size) ** 2


def attended_tokens(preset: CommonSettings) -> int:
    """In each block, with the class token."""
    if preset.model.stem == "filters":
        return 1 + (preset.model.regions - 1) ** 2
    return 1 + count_patches(preset) // (4 if preset.model.stem == "conv" else 1)


def representation_shape(preset: CommonSettings) -> tuple[int, int]:
    """g's output for one image: tokens, and numbers per token."""
    if pretrained := PretrainedSizes.of(preset):
        return pretrained.tokens, pretrained.row_width
    if (model := preset.model).stem == "filters":
        responses = model.all_filters * (2 if preset.flip_probability else 4)
        return model.regions**2, model.stem_channels if model.blocks else responses
    if preset.model.stem == "conv":
        return count_patches(preset), preset.model.stem_channels
    return attended_tokens(preset), preset.model.width


def feature_width(preset: CommonSettings) -> int:
    """Of what the head takes."""
    if pretrained := PretrainedSizes.of(preset):
        return pretrained.shape.width
    return preset.model.width if preset.model.blocks else math.prod(representation_shape(preset))


def count_activations(preset: CommonSettings) -> int:
    """A low estimate of the numbers that a step holds for each row."""
    if pretrained := PretrainedSizes.of(preset):
        return pretrained.activations
    model = preset.model
    return attended_tokens(preset) * model.blocks * (4 * model.width + model.mlp_width)


def count_parameters(preset: CommonSettings, channels: int, classes: int) -> int:
    if pretrained := PretrainedSizes.of(preset):
        return pretrained.frozen_parameters + pretrained.trained_parameters(classes)
    model, width = preset.model, preset.model.width
    if not model.blocks:
        return (math.prod(representation_shape(preset)) + 1) * classes
    attention = (4 * width + 1 + 3 * model.qkv_bias) * width
    mlp = 2 * width * model.mlp_width + model.mlp_width + width
    head = 2 * width + (width + 1) * classes
    return _stem_parameters(preset, channels) + model.blocks * (attention + mlp + 4 * width) + head


def _stem_parameters(preset: CommonSettings, channels: int) -> int:
    model, tokens = preset.model, attended_tokens(preset)
    if model.stem == "filters":
        return (4 * model.stem_channels + tokens) * model.width
    if model.stem == "patches":
        patch = channels * (model.patch_size + 2 * model.patch_overlap) ** 2
        return (patch + 2 + tokens) * model.width
    stride, half = model.patch_size // 2, model.stem_channels // 2
    first = half // 2 * (channels * (2 * stride + stride % 2) ** 2 + 2)
    second = half * (9 * half + 2)
    return first + second + (9 * model.stem_channels + tokens) * model.width
