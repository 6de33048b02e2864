"""A pretrained vision transformer, split after any block. Its g is frozen from the start."""

from collections.abc import Mapping
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from birt_engine.backbones.architecture import Architecture
from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.classifier import Classifier, Head
from birt_engine.backbones.pretrained_blocks import AttentionPooling, LastBlock, PretrainedBlock
from birt_engine.backbones.second_encoder import PairedClassifier, PairedHead, with_second_feature
from birt_engine.backbones.token_merging import TokenMerging
from birt_engine.config.schema.common import CommonSettings


class PretrainedEncoder(nn.Module):
    """g: normalised images to representations, (batch, tokens, width)."""

    mean: Tensor
    std: Tensor
    second: "PretrainedBackbone | None"

    def __init__(self, shape: Architecture, side: int, depth: int, tokens: int | None) -> None:
        super().__init__()
        self.float_blocks = shape.float_blocks
        self.register_buffer("mean", 255 * torch.tensor(shape.mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(shape.std).view(3, 1, 1))
        self.patches = nn.Conv2d(3, shape.width, shape.patch_size, shape.patch_size)
        self.class_token = nn.Parameter(torch.zeros(1, 1, shape.width))
        self.positions = nn.Parameter(torch.zeros((side // shape.patch_size) ** 2 + 1, shape.width))
        self.blocks = nn.Sequential(*(PretrainedBlock(shape) for _ in range(depth)))
        self.merge = TokenMerging(tokens) if tokens else nn.Identity()
        self.second = None

    def extra_repr(self) -> str:
        """Part of the name of the cache of g's outputs."""
        return f"float_blocks={self.float_blocks}" if self.float_blocks else ""

    def forward(self, images: Tensor) -> Tensor:
        tokens: Tensor = self.merge(self.unmerged(images))
        if not (second := self.second):
            return tokens
        pixels = second.fitted(images * self.std + self.mean)
        features = second.classifier.features(second.encoder(second.normalise(pixels)))
        return with_second_feature(tokens, features)

    def unmerged(self, images: Tensor) -> Tensor:
        """The class token, and a token for each patch."""
        patches = self.patches(images).flatten(2).mT
        tokens = torch.cat([self.class_token.expand(images.shape[0], -1, -1), patches], dim=1)
        representations: Tensor = self.blocks(tokens + self.positions)
        return representations


class CosineHead(Head):
    """Scores by angle alone, so that no class wins by the length of its weights."""

    starts_at_means = True

    def __init__(self, width: int, classes: int, scale: float) -> None:
        super().__init__(width, classes, bias=False)
        self.scale = scale

    def forward(self, features: Tensor) -> Tensor:
        return self.scale * F.linear(F.normalize(features), F.normalize(self.weight))


def _head(width: int, second_width: int, classes: int, scale: float) -> Head:
    if not scale:
        return Head(width + second_width, classes)
    if second_width:
        return PairedHead(width, second_width, classes, scale)
    return CosineHead(width, classes, scale)


class PretrainedBackbone(Backbone):
    encoder: PretrainedEncoder

    def __init__(
        self, preset: CommonSettings, shape: Architecture, classes: int, second: Self | None = None
    ) -> None:
        """With no weights yet, but for those of the `second` encoder."""
        if not preset.model.normalise:
            shape = shape.model_copy(update={"mean": (0.0,) * 3, "std": (1.0,) * 3})
        depth = preset.model.encoder_blocks % shape.blocks
        encoder = PretrainedEncoder(shape, preset.data.image_size, depth, preset.model.tokens)
        has_class_token = shape.pooling == "class token"
        blocks = [PretrainedBlock(shape) for _ in range(depth + 1, shape.blocks)]
        blocks.append(LastBlock(shape) if has_class_token else AttentionPooling(shape))
        second_width = second.classifier.head.in_features if second else 0
        head = _head(shape.width, second_width, classes, preset.model.cosine_scale)
        for weight in head.parameters():
            nn.init.zeros_(weight)
        tokens = min(len(encoder.positions), preset.model.tokens or len(encoder.positions))
        attention = (shape.heads, tokens if len(blocks) > 1 else 1, tokens)
        norm = nn.LayerNorm(shape.width, shape.epsilon) if has_class_token else nn.Identity()
        classifier = Classifier(nn.Identity(), blocks, norm, head, attention)
        if second:
            encoder.second = second
            own_channels = shape.width + bool(preset.model.tokens)
            classifier = PairedClassifier(classifier, own_channels, second_width)
        super().__init__(preset, encoder, classifier)
        self.freeze_encoder()

    def fitted(self, pixels: Tensor) -> Tensor:
        """At its own image size, which as a second encoder may differ from the run's."""
        side = self.preset.data.image_size
        if pixels.shape[3] == side:
            return pixels
        return F.interpolate(pixels.float(), (side, side), mode="bilinear", antialias=True)

    def normalise(self, pixels: Tensor) -> Tensor:
        """Grey is spread over the three channels."""
        return (pixels.float() - self.encoder.mean) / self.encoder.std

    def patch_attention(self, images: Tensor) -> Tensor:
        """A merged token's attention is spread evenly over its patches."""
        attention, merge = super().patch_attention(images), self.encoder.merge
        if isinstance(merge, TokenMerging):
            return attention @ merge.shares(self.encoder.unmerged(images))
        return attention

    def learnt_state(self) -> dict[str, Tensor]:
        return self.classifier.state_dict()

    def load_learnt_state(self, state: Mapping[str, Tensor]) -> None:
        self.classifier.load_state_dict(state)
