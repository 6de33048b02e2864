"""The networks that train from scratch. They differ in their stem, which turns pixels into tokens.

A new one is a file of this package, whose name is its `model.stem`. It holds one subclass of `Stem`
and the modules that it builds. Presets are checked without torch, so it takes `torch` from
`common.lazy` and its modules' bases from `backbones.lazy`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from birt_engine.backbones.backbone import Backbone
    from birt_engine.config.schema.common import CommonSettings

Conflict = tuple[str, str, str]  # the key at fault, the key that it conflicts with, and the rule


class Stem(ABC):
    """What is known of a preset's network before it is built."""

    is_frozen: ClassVar[bool] = False  # from the start, so that g's outputs stand for the images
    keys: ClassVar[tuple[str, ...]]  # those that it reads and some other stem does not

    def __init__(self, preset: CommonSettings) -> None:
        self.preset, self.model, self.side = preset, preset.model, preset.data.image_size

    @abstractmethod
    def build(self, channels: int, classes: int) -> Backbone: ...

    @property
    @abstractmethod
    def row_shape(self) -> tuple[int, int]:
        """Of g's output for one image: tokens, and numbers per token."""

    @property
    @abstractmethod
    def tokens(self) -> int:
        """In each block, with the class token."""

    @abstractmethod
    def stem_parameters(self, channels: int) -> int:
        """All that come before the first block."""

    def conflicts(self) -> Iterator[Conflict]:
        model = self.model
        if model.width % model.heads:
            rule = f"must be a multiple of model.heads ({model.heads}), not {model.width}"
            yield "model.width", "model.heads", rule
        if model.encoder_blocks and "model.encoder_blocks" not in self.keys:
            yield "model.encoder_blocks", "model.stem", f"must be 0 with the {model.stem} stem"
        for name in ("replay_flip", "replay_shift"):
            is_ignored = f"augment.{name}" not in self.keys and model.blocks
            if is_ignored and getattr(self.preset.augment, name):
                yield f"augment.{name}", "model.stem", f"must be 0 with the {model.stem} stem"

    @property
    def feature_width(self) -> int:
        return self.model.width

    @property
    def activations(self) -> int:
        return self.tokens * self.model.blocks * (4 * self.model.width + self.model.mlp_width)

    @property
    def encoding_floats(self) -> int:
        """What a frozen g holds at once, where that is more than a step does."""
        return 0

    def parameters(self, channels: int, classes: int) -> int:
        model, width = self.model, self.model.width
        attention = (4 * width + 1 + 3 * model.qkv_bias) * width
        mlp = 2 * width * model.mlp_width + model.mlp_width + width
        head = 2 * width + (width + 1) * classes
        return self.stem_parameters(channels) + model.blocks * (attention + mlp + 4 * width) + head


def stem_named(name: str) -> type[Stem]:
    module = import_module(f"{__name__}.{name}")
    return next(stem for stem in Stem.__subclasses__() if stem.__module__ == module.__name__)
