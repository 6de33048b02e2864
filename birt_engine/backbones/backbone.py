"""What every backbone offers: g, f, how its input is prepared, and its views of stored tokens.

A frozen g's outputs, (rows, tokens, width), may stand wherever images, (rows, channels, side,
side), are asked for. They pass through the steps that lead up to them.
"""

from collections.abc import Callable, Mapping
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from birt_engine.backbones import augment
from birt_engine.backbones.classifier import CHUNK_ROWS, Classifier
from birt_engine.common.randomness import generator_for, reseed
from birt_engine.config.schema.common import CommonSettings


class Backbone(nn.Module):
    """f(g(x)): normalised images to logits, for all of the data's classes."""

    def __init__(self, preset: CommonSettings, encoder: nn.Module, classifier: Classifier) -> None:
        super().__init__()
        self.preset = preset
        self.encoder = encoder
        self.classifier = classifier
        self.is_frozen = False

    @property
    def device(self) -> torch.device:
        return self.classifier.head.weight.device

    @staticmethod
    def is_encoded(images: Tensor) -> bool:
        return images.ndim == 3

    def generator(self, purpose: str) -> np.random.Generator:
        return generator_for(self.preset.seed, purpose)

    def adapt(self, take: Callable[[Tensor], Tensor], rows: Tensor) -> None:
        """For a g that is made from task 1's images: its rows, and a way to their pixels."""

    def freeze_encoder(self) -> None:
        self.encoder.requires_grad_(False)
        self.is_frozen = True

    def normalise(self, pixels: Tensor) -> Tensor:
        """From 0..255 to what g takes."""
        return augment.normalise(pixels)

    def prepare(self, images: Tensor) -> Tensor:
        """Stored images as they are evaluated."""
        return images.float() if self.is_encoded(images) else self.normalise(images)

    def draw_views(self, count: int, rng: np.random.Generator) -> Tensor:
        return augment.draw_views(self.preset, count, rng)

    def view(self, images: Tensor, views: Tensor) -> Tensor:
        """Stored images as they are trained on."""
        prepared = self.prepare(images)
        return prepared if self.is_encoded(images) else augment.apply_views(prepared, views)

    def draw_token_views(self, count: int, rng: np.random.Generator) -> dict[str, Tensor]:
        return {}

    def view_tokens(self, tokens: Tensor, views: Mapping[str, Tensor]) -> Tensor:
        """Stored representations as they are replayed."""
        return tokens.float()

    def encode(self, images: Tensor) -> Tensor:
        tokens: Tensor = images if self.is_encoded(images) else self.encoder(images)
        return tokens

    def represent(self, images: Tensor) -> Tensor:
        """g's outputs as they are stored, for any number of stored images."""
        if self.is_encoded(images):
            return images
        return torch.cat([self.encode(self.prepare(c)) for c in images.split(CHUNK_ROWS)]).float()

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.encode(images))
        return logits

    def patch_attention(self, images: Tensor) -> Tensor:
        """The class token's attention in the last block: (batch, heads, patches)."""
        return self.classifier.class_attention(self.encode(images))

    def learnt_state(self) -> dict[str, Tensor]:
        """The weights that training may have changed."""
        return self.state_dict()

    def load_learnt_state(self, state: Mapping[str, Tensor]) -> None:
        self.load_state_dict(state)

    def initialised(self) -> Self:
        """With random weights that depend on the preset alone."""
        generator = reseed(torch.Generator(), self.generator("weights"))
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)
            elif parameter.ndim > 1 or name.endswith("class_token"):
                nn.init.normal_(parameter, std=self.preset.model.init_std, generator=generator)
        return self
