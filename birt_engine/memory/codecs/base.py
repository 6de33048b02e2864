"""What every codec offers. The base class, `none`, stores representations as they are."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from birt_engine.config.schema.memory import Memory

if TYPE_CHECKING:
    from torch import Tensor


class Codec:
    """Converts between tokens, (rows, tokens, width), and their codes, which have three axes too.

    A new codec is a subclass in a new file of this package, whose name is its `memory.codec`.
    Take `torch` from `birt_engine.common.lazy`, since the plan asks for sizes without loading it.
    """

    is_lossy: ClassVar[bool] = False

    def __init__(self, settings: Memory) -> None:
        self.settings = settings
        self.books: dict[str, Tensor] = {}  # saved with the memory, and counted in its bytes

    def row_bytes(self, tokens: int, width: int) -> int:
        return 4 * tokens * width

    def book_bytes(self, tokens: int, width: int) -> int:
        return 0

    def fit(self, tokens: Tensor) -> None:
        """Called once, with the first task's rows."""

    def encode(self, tokens: Tensor) -> Tensor:
        return tokens

    def decode(self, codes: Tensor) -> Tensor:
        return codes

    def rounded(self, tokens: Tensor) -> Tensor:
        """The tokens as they would come back after being stored."""
        return self.decode(self.encode(tokens))
