"""Building a preset's backbone."""

from birt_engine.backbones.architecture import Origin
from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.pretrained import PretrainedBackbone
from birt_engine.backbones.pretrained_sizes import second_preset
from birt_engine.backbones.sizes import settled
from birt_engine.backbones.stems import stem_named
from birt_engine.config.schema.common import CommonSettings


def build_backbone(
    preset: CommonSettings, channels: int, classes: int, pretrained: Origin | None = None
) -> Backbone:
    """On the CPU and in evaluation mode. A pretrained one waits for a run's stored weights."""
    if pretrained:
        preset, second = settled(preset, pretrained), None
        if pretrained.second:
            shape = pretrained.second.architecture
            second = PretrainedBackbone(second_preset(preset, shape), shape, 1)
        return PretrainedBackbone(preset, pretrained.architecture, classes, second).eval()
    return stem_named(preset.model.stem)(preset).build(channels, classes).initialised().eval()
