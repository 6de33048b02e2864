"""Half precision: two bytes for each number."""

from __future__ import annotations

from typing import TYPE_CHECKING

from birt_engine.memory.codecs.base import Codec

if TYPE_CHECKING:
    from torch import Tensor

LARGEST_HALF = 65504


class HalfPrecision(Codec):
    is_lossy = True

    def token_bytes(self, width: int) -> int:
        return 2 * width

    def encode(self, tokens: Tensor) -> Tensor:
        return tokens.float().clamp(-LARGEST_HALF, LARGEST_HALF).half()

    def decode(self, codes: Tensor) -> Tensor:
        return codes.float()
