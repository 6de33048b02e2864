"""Labelled images, from which callers take rows: in memory, on the device or in a mapped file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from birt_engine.data.decoded import PixelFile, digest_of

_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class MappedRows:
    """Some rows of a file that may be larger than memory. Only those asked for are read."""

    array: NDArray[Any] | PixelFile
    places: NDArray[np.int64]

    def __getitem__(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(np.asarray(self.array[self.places[rows.numpy()]]))

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.places), *self.array.shape[1:]


@dataclass(frozen=True)
class Images:
    pixels: Tensor | MappedRows  # uint8 (images, channels, side, side), or a frozen g's outputs
    labels: Tensor  # on the host
    files: Sequence[str] | None = None
    known_digests: Sequence[bytes] | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def digests(self) -> Sequence[bytes]:
        """Of each image's pixels. Those of image files come from the cache, without reading any."""
        if self.known_digests is not None:
            return self.known_digests
        rows = torch.arange(len(self)).split(_ROWS_AT_ONCE)
        return [
            digest_of(row.tobytes()) for some in rows for row in self.pixels[some].cpu().numpy()
        ]

    def counts(self, classes: int) -> list[int]:
        return self.labels.bincount(minlength=classes).tolist()

    def rows_of(self, label: int, among: Tensor | None = None) -> Tensor:
        rows = torch.arange(len(self)) if among is None else among
        return rows[self.labels[rows] == label]

    def to(self, device: torch.device) -> Self:
        """Mapped rows stay where they are, and travel by the batch."""
        if isinstance(self.pixels, MappedRows):
            return self
        return replace(self, pixels=self.pixels.to(device))

    def draw(self, rows: Tensor) -> dict[str, Tensor]:
        """What a step needs from the host to have these rows and their labels."""
        is_mapped = isinstance(self.pixels, MappedRows)
        return {"labels": self.labels[rows]} | (
            {"pixels": self.pixels[rows]} if is_mapped else {"rows": rows}
        )

    def drawn(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return inputs["pixels"] if "pixels" in inputs else self.pixels[inputs["rows"]]
