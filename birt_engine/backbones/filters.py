"""The filter stem: a g that is frozen from the start, with no pretraining.

With blocks in f, a token is cut down to its principal components. With none, f is a linear head on
all of the tokens.
"""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from birt_engine.backbones.backbone import Backbone, is_encoded, untrained_classifier
from birt_engine.backbones.classifier import Classifier, Head
from birt_engine.backbones.filter_bank import AllResponses, Components
from birt_engine.backbones.sizes import representation_shape
from birt_engine.common.randomness import generator_for
from birt_engine.config.schema.common import CommonSettings
from birt_engine.config.schema.model import Model

_SEEN_PATCHES = 1_500_000  # about 2,000 CIFAR images
_SAMPLED_PATCHES = 50_000


def _flipped(tokens: Tensor, parity: Tensor) -> Tensor:
    """What g gives for the mirror images."""
    side = math.isqrt(tokens.shape[1])
    grid: Tensor = tokens.unflatten(1, (side, side))
    return grid.flip(2).flatten(1, 2) * parity


class FlipAveraging(Classifier):
    """Outside training, features are the mean of an image's and its mirror image's."""

    parity: Tensor

    def __init__(self, plain: Classifier, settings: Model) -> None:
        super().__init__(
            plain.merger, list(plain.blocks), plain.norm, plain.head, plain.attention_size
        )
        self.register_buffer("parity", torch.ones(settings.stem_channels))

    def features(self, tokens: Tensor, attention_noise: Tensor | None = None) -> Tensor:
        features = super().features(tokens, attention_noise)
        if self.training:
            return features
        return (features + super().features(_flipped(tokens, self.parity), attention_noise)) / 2


class NeighbourMerger(nn.Module):
    """Every 2 × 2 of g's tokens gives one of f's, and their mean is the class token."""

    def __init__(self, settings: Model) -> None:
        super().__init__()
        self.side = settings.regions
        self.linear = nn.Linear(4 * settings.stem_channels, settings.width)
        self.positions = nn.Parameter(torch.zeros((self.side - 1) ** 2, settings.width))

    def forward(self, tokens: Tensor) -> Tensor:
        grid = tokens.unflatten(1, (self.side, self.side))
        pairs = torch.cat([grid[:, :, :-1], grid[:, :, 1:]], dim=3)
        squares = torch.cat([pairs[:, :-1], pairs[:, 1:]], dim=3).flatten(1, 2)
        merged = F.gelu(self.linear(squares)) + self.positions
        return torch.cat([merged.mean(dim=1, keepdim=True), merged], dim=1)


class FilterBackbone(Backbone):
    encoder: AllResponses | Components

    def __init__(self, preset: CommonSettings, channels: int, classes: int) -> None:
        if preset.model.blocks:
            classifier = untrained_classifier(preset, NeighbourMerger(preset.model), classes)
            if preset.model.flip_averaging:
                classifier = FlipAveraging(classifier, preset.model)
            super().__init__(preset, Components(preset, channels), classifier)
        else:
            as_one_token = nn.Sequential(nn.Flatten(), nn.Unflatten(1, (1, -1)))
            head = Head(math.prod(representation_shape(preset)), classes)
            classifier = Classifier(as_one_token, [], nn.Identity(), head, (0, 1, 1))
            super().__init__(preset, AllResponses(preset, channels), classifier)
        self.freeze_encoder()

    def adapt(self, take: Callable[[Tensor], Tensor], rows: Tensor) -> None:
        rng, encoder = generator_for(self.preset.seed, "filters"), self.encoder
        per_image = encoder.bank.windows.shape[1]
        sample = rows[rng.permutation(len(rows))[: math.ceil(_SEEN_PATCHES / per_image)]]

        def images() -> Iterator[Tensor]:
            for batch in sample.split(math.ceil(_SAMPLED_PATCHES / per_image)):
                yield self.normalise(take(batch).to(self.device))

        for bank in encoder.banks:
            bank.fit(images(), min(1, _SAMPLED_PATCHES / (len(sample) * per_image)), rng)
        encoder.fit(images())
        if isinstance(self.classifier, FlipAveraging) and isinstance(encoder, Components):
            self.classifier.parity.copy_(encoder.parity)

    def view(self, images: Tensor, views: Tensor) -> Tensor:
        """Images that are already encoded can be flipped, but not cropped."""
        if is_encoded(images):
            return self.view_tokens(images, {"flipped": views[:, 1, 2:] > 0})
        return super().view(images, views)

    def draw_token_views(self, count: int, rng: np.random.Generator) -> dict[str, Tensor]:
        chance = self.preset.augment.replay_flip
        return {"flipped": torch.from_numpy(rng.random((count, 1)) < chance)} if chance else {}

    def view_tokens(self, tokens: Tensor, views: Mapping[str, Tensor]) -> Tensor:
        tokens = tokens.float()
        if "flipped" not in views or isinstance(self.encoder, AllResponses):
            return tokens
        mirrored = _flipped(tokens, self.encoder.parity)
        return torch.where(views["flipped"][:, :, None], mirrored, tokens)
