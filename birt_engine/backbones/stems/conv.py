"""The convolutional stem. Its first two layers are g, and its last is the front of f.

g's filters come in mirrored pairs. Flipping its output and swapping the pairs therefore gives
exactly its output on the flipped image, so a stored representation can be flipped like an image.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from birt_engine.backbones.lazy import Backbone, Module, Sequential
from birt_engine.backbones.stems import Conflict, Stem
from birt_engine.common.lazy import F, torch

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    import numpy as np
    from torch import Tensor

    from birt_engine.config.schema.model import Model


class ConvolutionalStem(Stem):
    keys = (
        "model.patch_size",
        "model.stem_channels",
        "augment.crop_*",
        "augment.replay_flip",
        "augment.replay_shift",
    )

    def build(self, channels: int, classes: int) -> Backbone:
        from birt_engine.backbones.blocks import new_classifier

        merger = TokenMerger(self.model, self.row_shape[0])
        classifier = new_classifier(self.model, merger, self.tokens, classes)
        encoder = ConvolutionalEncoder(self.model, channels)
        return ConvolutionalBackbone(self.preset, encoder, classifier)

    @property
    def row_shape(self) -> tuple[int, int]:
        return (self.side // self.model.patch_size) ** 2, self.model.stem_channels

    @property
    def tokens(self) -> int:
        return 1 + self.row_shape[0] // 4

    def stem_parameters(self, channels: int) -> int:
        stride, half = self.model.patch_size // 2, self.model.stem_channels // 2
        first = half // 2 * (channels * (2 * stride + stride % 2) ** 2 + 2)
        second = half * (9 * half + 2)
        return first + second + (9 * self.model.stem_channels + self.tokens) * self.model.width

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        model = self.model
        if not model.blocks:
            yield "model.blocks", "model.stem", "must be at least 1 with the conv stem"
        if model.stem_channels % 4:
            yield "model.stem_channels", "model.stem", "must be a multiple of 4"
        if model.patch_overlap:
            yield "model.patch_overlap", "model.stem", "must be 0 with the conv stem"
        if model.patch_size % 2 or self.side % (2 * model.patch_size):
            rule = f"must be even, and divide half of data.image_size ({self.side})"
            yield "model.patch_size", "data.image_size", f"{rule}, with the conv stem"


def swap_pairs(tensor: Tensor, dim: int) -> Tensor:
    return tensor.roll(tensor.shape[dim] // 2, dim)


def _safely_laid_out(maps: Tensor) -> Tensor:
    """With channels last, some versions of torch give wrong gradients on MPS (pytorch#175189)."""
    return maps.contiguous() if maps.is_mps else maps


class MirroredConvolution(Module):
    """Convolution, pooling, batch normalisation and ReLU, with half of the filters learned."""

    def __init__(self, inputs: int, outputs: int, stride: int, pool: int, paired: bool) -> None:
        """`paired` says that the inputs come in mirrored pairs too."""
        super().__init__()
        self.stride, self.padding, self.pool, self.paired = stride, (stride + 1) // 2, pool, paired
        kernel = stride + 2 * self.padding
        self.weight = torch.nn.Parameter(torch.zeros(outputs // 2, inputs, kernel, kernel))
        self.norm = torch.nn.BatchNorm2d(outputs // 2)

    def forward(self, maps: Tensor) -> Tensor:
        mirrored = (swap_pairs(self.weight, 1) if self.paired else self.weight).flip(3)
        filters = torch.cat([self.weight, mirrored])
        maps = F.conv2d(_safely_laid_out(maps), filters, None, self.stride, self.padding)
        maps = F.max_pool2d(maps, self.pool) if self.pool > 1 else maps
        # A pair shares its statistics: seen channels last, its halves are neighbouring pixels.
        batch, channels, side, _ = maps.shape
        halves = maps.permute(0, 2, 3, 1).reshape(batch, side, 2 * side, channels // 2)
        normalised: Tensor = self.norm(_safely_laid_out(halves.permute(0, 3, 1, 2))).relu_()
        return normalised.permute(0, 2, 3, 1).reshape(batch, side, side, -1).permute(0, 3, 1, 2)


class ConvolutionalEncoder(Sequential):
    """g: normalised images to one token for each patch, (batch, tokens, stem channels)."""

    def __init__(self, settings: Model, channels: int) -> None:
        hidden = settings.stem_channels // 2
        super().__init__(
            MirroredConvolution(channels, hidden, settings.patch_size // 2, pool=1, paired=False),
            MirroredConvolution(hidden, settings.stem_channels, stride=1, pool=2, paired=True),
        )

    def forward(self, images: Tensor) -> Tensor:
        maps = images.contiguous(memory_format=torch.channels_last)
        for layer in self:
            maps = layer(maps)
        return maps.flatten(2).mT


class TokenMerger(Module):
    """Each 2 × 2 of g's tokens becomes one of f's, and their mean is the class token."""

    def __init__(self, settings: Model, tokens: int) -> None:
        super().__init__()
        self.side = math.isqrt(tokens)
        self.convolution = torch.nn.Conv2d(settings.stem_channels, settings.width, 3, padding=1)
        self.positions = torch.nn.Parameter(torch.zeros(tokens // 4, settings.width))

    def forward(self, tokens: Tensor) -> Tensor:
        maps = _safely_laid_out(tokens.unflatten(1, (self.side, self.side)).permute(0, 3, 1, 2))
        merged = F.gelu(F.max_pool2d(self.convolution(maps), 2)).flatten(2).mT + self.positions
        return torch.cat([merged.mean(dim=1, keepdim=True), merged], dim=1)


class ConvolutionalBackbone(Backbone):
    def draw_token_views(self, count: int, rng: np.random.Generator) -> dict[str, Tensor]:
        """For each row, the stored token for each cell of the grid, and whether it is flipped."""
        settings = self.preset.augment
        side = self.preset.data.image_size // self.preset.model.patch_size
        if not settings.replay_flip + settings.replay_shift:
            return {}
        shifted = rng.random((count, 1)) < settings.replay_shift
        flipped = torch.from_numpy(rng.random((count, 1)) < settings.replay_flip)
        shifts = torch.from_numpy(shifted * rng.integers(-1, 2, (2, count, 1)))
        down, across = (torch.arange(side) + shifts).clip(0, side - 1)
        across = torch.where(flipped, side - 1 - across, across)
        cells = (down[:, :, None] * side + across[:, None, :]).reshape(count, -1)
        return {"cells": cells, "flipped": flipped}

    def view_tokens(self, tokens: Tensor, views: Mapping[str, Tensor]) -> Tensor:
        if "cells" in views:
            rows = torch.arange(len(tokens), device=tokens.device)
            tokens = tokens[rows[:, None], views["cells"]]
            tokens = torch.where(views["flipped"][:, :, None], swap_pairs(tokens, 2), tokens)
        return tokens.float()
