"""Labelled images, from which callers take rows: in memory, on the device or in a mapped file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from birt_engine.data.images.digests import digest_of

_ROWS_AT_ONCE = 256


class RowSource(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, places: NDArray[np.int64], /) -> NDArray[Any]: ...


@dataclass(frozen=True)
class MappedRows:
    """Some rows of a file that may be larger than memory. Only those asked for are read."""

    array: RowSource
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
    known_identities: Sequence[bytes] | None = None
    groups: Sequence[str | None] | None = None  # related images share one

    @classmethod
    def empty(cls) -> "Images":
        return cls(torch.empty(0), torch.empty(0, dtype=torch.int64), [], [], [])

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

    def identities(self) -> Sequence[bytes]:
        """The digests by which a run's record and its memory know these images."""
        return self.digests() if self.known_identities is None else self.known_identities

    def taking(self, rows: Sequence[int]) -> "Images":
        def of_rows(each: Sequence[Any] | None) -> list[Any] | None:
            return None if each is None else [each[row] for row in rows]

        places = torch.tensor(rows, dtype=torch.int64)
        pixels: Tensor | MappedRows
        if isinstance(self.pixels, MappedRows):
            pixels = replace(self.pixels, places=self.pixels.places[places.numpy()])
        else:
            pixels = self.pixels[places]
        return Images(
            pixels,
            self.labels[places],
            *map(of_rows, (self.files, self.known_digests, self.known_identities, self.groups)),
        )

    def joined(self, others: "Images") -> "Images":
        """Both are in memory, or both are rows of one file."""
        pixels: Tensor | MappedRows
        if isinstance(self.pixels, MappedRows) and isinstance(others.pixels, MappedRows):
            places = np.concatenate([self.pixels.places, others.pixels.places])
            pixels = replace(self.pixels, places=places)
        else:
            pixels = torch.cat([each.pixels[torch.arange(len(each))] for each in (self, others)])
        return Images(
            pixels,
            torch.cat([self.labels, others.labels]),
            [*(self.files or [""] * len(self)), *(others.files or [""] * len(others))],
            [*self.digests(), *others.digests()],
            [*self.identities(), *others.identities()],
            [*(self.groups or [None] * len(self)), *(others.groups or [None] * len(others))],
        )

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
