"""The sizes of a pretrained backbone, without building it and without the network."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

from birt_engine.backbones.architecture import Architecture, read_architecture
from birt_engine.backbones.hub import local_folder
from birt_engine.common.errors import Problem
from birt_engine.config.schema.common import CommonSettings
from birt_engine.config.schema.model import Model

# Until a model has been downloaded, a small one stands in for it.
_STAND_IN = Architecture(
    family="dinov2", width=384, blocks=12, heads=6, mlp_width=1536, patch_size=14
)
_SECOND_STAND_IN = Architecture(
    family="siglip", width=768, blocks=13, heads=12, mlp_width=3072, patch_size=16
)
_LARGEST_SECOND_SIDE = 224  # frozen, it could not adapt to more pixels than it was trained on


def second_preset(preset: CommonSettings, shape: Architecture) -> CommonSettings:
    """Of the second encoder as a backbone of its own, at a size that suits its patches."""
    patches = round(min(preset.data.image_size, _LARGEST_SECOND_SIDE) / shape.patch_size)
    data = preset.data.model_copy(update={"image_size": max(patches, 1) * shape.patch_size})
    model = Model(
        pretrained=preset.model.second_encoder,
        encoder_blocks=-1,
        encoder_precision=preset.model.encoder_precision,
    )
    return preset.model_copy(update={"data": data, "model": model})


class PretrainedSizes(NamedTuple):
    shape: Architecture
    is_known: bool
    side: int
    split: int  # as `model.encoder_blocks` gives it
    most_tokens: int | None  # `model.tokens`
    second: "PretrainedSizes | None" = None

    @classmethod
    def of(cls, preset: CommonSettings) -> Self | None:
        model, second = preset.model, None
        if model.pretrained is None:
            return None
        if model.second_encoder:
            shape, is_known = _shape_of(model.second_encoder, _SECOND_STAND_IN)
            second = cls(shape, is_known, second_preset(preset, shape).data.image_size, -1, None)
        shape, is_known = _shape_of(model.pretrained, _STAND_IN)
        side = preset.data.image_size
        return cls(shape, is_known, side, model.encoder_blocks, model.tokens, second)

    def problems(self) -> Iterator[Problem]:
        patch, blocks = self.shape.patch_size, self.shape.blocks
        if self.is_known and self.side % patch:
            nearest = max(round(self.side / patch), 1) * patch
            message = f"must be a multiple of the model's patch size ({patch}), such as {nearest}"
            yield Problem("data.image_size", message)
        if self.is_known and not -blocks <= self.split < blocks:
            message = f"must be from {-blocks} to {blocks - 1}, so that f keeps a block"
            yield Problem("model.encoder_blocks", message)

    @property
    def encoder_blocks(self) -> int:
        return self.split % self.shape.blocks

    @property
    def encoder_tokens(self) -> int:
        """In g's blocks: the patches and the class token."""
        return (self.side // self.shape.patch_size) ** 2 + 1

    @property
    def tokens(self) -> int:
        """In g's output, and so in a stored row and in f's blocks."""
        return min(self.encoder_tokens, self.most_tokens or self.encoder_tokens)

    @property
    def row_width(self) -> int:
        """Numbers for each token of g's output. A merged token also has its size."""
        second_channels = math.ceil((self.feature_width - self.shape.width) / self.tokens)
        return self.shape.width + bool(self.most_tokens) + second_channels

    @property
    def row_shape(self) -> tuple[int, int]:
        return self.tokens, self.row_width

    @property
    def feature_width(self) -> int:
        return self.shape.width + (self.second.feature_width if self.second else 0)

    @property
    def _block_parameters(self) -> int:
        width, hidden, gates = self.shape.width, self.shape.mlp_width, 1 + self.shape.gated_mlp
        return (4 * width + 11) * width + (gates * (width + 1) + width) * hidden

    def trained_parameters(self, classes: int) -> int:
        blocks = self.shape.blocks - self.encoder_blocks
        norm_or_probe = 2 if self.shape.pooling == "class token" else 1
        head = classes * self.feature_width
        return blocks * self._block_parameters + norm_or_probe * self.shape.width + head

    def parameters(self, channels: int, classes: int) -> int:
        return self.frozen_parameters + self.trained_parameters(classes)

    @property
    def frozen_parameters(self) -> int:
        return self._encoder_parameters + (self.second.parameters(3, 1) if self.second else 0)

    @property
    def _encoder_parameters(self) -> int:
        embedding = (3 * self.shape.patch_size**2 + 2 + self.encoder_tokens) * self.shape.width
        return embedding + self.encoder_blocks * self._block_parameters

    @property
    def activations(self) -> int:
        """Numbers that a step holds for each row. The last block only reads its tokens."""
        whole_blocks = self.shape.blocks - self.encoder_blocks - 1
        for_a_block = 4 * self.shape.width + self.shape.mlp_width + self.shape.heads * self.tokens
        return self.tokens * (2 * self.shape.width + whole_blocks * for_a_block)

    @property
    def encoding_floats(self) -> int:
        """What g holds for each image of a batch, and so a low estimate for the batch."""
        return self.encoder_tokens * (4 * self.shape.width + 2 * self.shape.mlp_width)

    @property
    def encoding_flops(self) -> int:
        """For one image."""
        attention = 2 * self.encoder_tokens * self.shape.width * self.encoder_blocks
        own = 2 * self.encoder_tokens * (self._encoder_parameters + attention)
        return own + (self.second.encoding_flops if self.second else 0)


def _shape_of(name: str, stand_in: Architecture) -> tuple[Architecture, bool]:
    """And whether it is the model's own."""
    folder = local_folder(name)
    return read_architecture(folder) if folder else stand_in, bool(folder)
