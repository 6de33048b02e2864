"""The replication's vision transformer: g embeds patches linearly, and has the first blocks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from birt_engine.backbones.lazy import Backbone, Module
from birt_engine.backbones.stems import Conflict, Stem
from birt_engine.common.lazy import torch

if TYPE_CHECKING:
    from collections.abc import Iterator

    from torch import Tensor


class PatchStem(Stem):
    keys = ("model.patch_size", "model.patch_overlap", "model.encoder_blocks", "augment.crop_*")

    def build(self, channels: int, classes: int) -> Backbone:
        from birt_engine.backbones.blocks import new_classifier

        classifier = new_classifier(self.model, torch.nn.Identity(), self.tokens, classes)
        return Backbone(self.preset, PatchEncoder(self, channels), classifier)

    @property
    def row_shape(self) -> tuple[int, int]:
        return self.tokens, self.model.width

    @property
    def tokens(self) -> int:
        return 1 + (self.side // self.model.patch_size) ** 2

    def stem_parameters(self, channels: int) -> int:
        patch = channels * (self.model.patch_size + 2 * self.model.patch_overlap) ** 2
        return (patch + 2 + self.tokens) * self.model.width

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        model = self.model
        if self.side % model.patch_size:
            rule = f"must divide data.image_size ({self.side}), and {model.patch_size} does not"
            yield "model.patch_size", "data.image_size", rule
        if model.encoder_blocks < 0:
            rule = "must be 0 or more, unless model.pretrained is set"
            yield "model.encoder_blocks", "model.pretrained", rule
        if model.encoder_blocks >= model.blocks:
            rule = f"must be less than model.blocks ({model.blocks}), so that f keeps a block"
            yield "model.encoder_blocks", "model.blocks", rule


class PatchEncoder(Module):
    """g: normalised images to representations, (batch, tokens, width)."""

    def __init__(self, stem: PatchStem, channels: int) -> None:
        from birt_engine.backbones.blocks import Block, Dropout

        super().__init__()
        model, nn = stem.model, torch.nn
        patch, overlap = model.patch_size, model.patch_overlap
        self.patches = nn.Conv2d(channels, model.width, patch + 2 * overlap, patch, overlap)
        self.class_token = nn.Parameter(torch.zeros(model.width))
        self.positions = nn.Parameter(torch.zeros(stem.row_shape))
        self.dropout = Dropout(model.dropout)
        self.blocks = nn.Sequential(*(Block(model) for _ in range(model.encoder_blocks)))

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patches(images).flatten(2).mT
        tokens = torch.cat([self.class_token.expand(images.shape[0], 1, -1), patches], dim=1)
        representations: Tensor = self.blocks(self.dropout(tokens + self.positions))
        return representations
