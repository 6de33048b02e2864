"""Choosing and building a preset's backbone."""

from collections.abc import Callable

from birt_engine.backbones.architecture import Origin
from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.convolutional import ConvolutionalBackbone
from birt_engine.backbones.filters import FilterBackbone
from birt_engine.backbones.patches import PatchBackbone
from birt_engine.backbones.pretrained import PretrainedBackbone
from birt_engine.config.schema.common import CommonSettings

_BY_STEM: dict[str, Callable[[CommonSettings, int, int], Backbone]] = {
    "patches": PatchBackbone,
    "conv": ConvolutionalBackbone,
    "filters": FilterBackbone,
}


def build_backbone(
    preset: CommonSettings, channels: int, classes: int, pretrained: Origin | None = None
) -> Backbone:
    """On the CPU and in evaluation mode. A pretrained one waits for a run's stored weights."""
    if pretrained:
        return PretrainedBackbone(preset, pretrained.architecture, classes).eval()
    return _BY_STEM[preset.model.stem](preset, channels, classes).initialised().eval()
