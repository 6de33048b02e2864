"""The sizes of a pretrained backbone, without building it and without the network."""

from collections.abc import Iterator
from typing import NamedTuple, Self

from birt_engine.backbones.architecture import Architecture, read_architecture
from birt_engine.backbones.hub import local_folder
from birt_engine.common.errors import Problem
from birt_engine.config.schema.common import CommonSettings

# Until a model has been downloaded, a small one stands in for it.
_STAND_IN = Architecture(
    family="dinov2", width=384, blocks=12, heads=6, mlp_width=1536, patch_size=14
)


class PretrainedSizes(NamedTuple):
    shape: Architecture
    is_known: bool
    side: int
    split: int  # as `model.encoder_blocks` gives it
    most_tokens: int | None  # `model.tokens`

    @classmethod
    def of(cls, preset: CommonSettings) -> Self | None:
        if preset.model.pretrained is None:
            return None
        folder = local_folder(preset.model.pretrained)
        shape = read_architecture(folder) if folder else _STAND_IN
        model = preset.model
        return cls(shape, bool(folder), preset.data.image_size, model.encoder_blocks, model.tokens)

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
        return self.shape.width + bool(self.most_tokens)

    @property
    def row_shape(self) -> tuple[int, int]:
        return self.tokens, self.row_width

    @property
    def feature_width(self) -> int:
        return self.shape.width

    @property
    def _block_parameters(self) -> int:
        width, hidden, gates = self.shape.width, self.shape.mlp_width, 1 + self.shape.gated_mlp
        return (4 * width + 11) * width + (gates * (width + 1) + width) * hidden

    def trained_parameters(self, classes: int) -> int:
        blocks = self.shape.blocks - self.encoder_blocks
        norm_or_probe = 2 if self.shape.pooling == "class token" else 1
        return blocks * self._block_parameters + (norm_or_probe + classes) * self.shape.width

    def parameters(self, channels: int, classes: int) -> int:
        return self.frozen_parameters + self.trained_parameters(classes)

    @property
    def frozen_parameters(self) -> int:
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
        return 2 * self.encoder_tokens * (self.frozen_parameters + attention)
