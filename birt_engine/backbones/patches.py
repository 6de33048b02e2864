"""The study's vision transformer: g embeds patches linearly, and has the first blocks."""

import torch
from torch import Tensor, nn

from birt_engine.backbones.backbone import Backbone, untrained_classifier
from birt_engine.backbones.blocks import Block, Dropout
from birt_engine.config.schema.common import CommonSettings
from birt_engine.config.schema.model import Model


class PatchEncoder(nn.Module):
    """g: normalised images to representations, (batch, tokens, width)."""

    def __init__(self, settings: Model, channels: int, image_size: int) -> None:
        super().__init__()
        patch, overlap = settings.patch_size, settings.patch_overlap
        self.patches = nn.Conv2d(channels, settings.width, patch + 2 * overlap, patch, overlap)
        self.class_token = nn.Parameter(torch.zeros(settings.width))
        tokens = (image_size // patch) ** 2 + 1
        self.positions = nn.Parameter(torch.zeros(tokens, settings.width))
        self.dropout = Dropout(settings.dropout)
        self.blocks = nn.Sequential(*(Block(settings) for _ in range(settings.encoder_blocks)))

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patches(images).flatten(2).mT
        tokens = torch.cat([self.class_token.expand(images.shape[0], 1, -1), patches], dim=1)
        representations: Tensor = self.blocks(self.dropout(tokens + self.positions))
        return representations


class PatchBackbone(Backbone):
    def __init__(self, preset: CommonSettings, channels: int, classes: int) -> None:
        encoder = PatchEncoder(preset.model, channels, preset.data.image_size)
        super().__init__(preset, encoder, untrained_classifier(preset, nn.Identity(), classes))
