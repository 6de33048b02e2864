"""Product quantisation (Jégou and others, 2011), as REMIND uses it (Hayes and others, 2020).

A token's numbers are split into `memory.codes` parts. Each part has a book of 256 entries, found by
k-means, and is stored as the number of its nearest entry. The parts are interleaved, so that they
get like shares of the variance when the numbers are principal components in order.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from birt_engine.common.lazy import F, torch
from birt_engine.memory.codecs.base import Codec
from birt_engine.memory.codecs.half import to_half

if TYPE_CHECKING:
    from torch import Tensor

_ENTRIES = 256
_FITTED_TOKENS = 64 * _ENTRIES
_ITERATIONS = 10
_CACHED_TOKENS = 1024  # so that their scores stay in a core's L2 cache


class ProductQuantiser(Codec):
    is_lossy = True

    def row_bytes(self, tokens: int, width: int) -> int:
        return tokens * min(self.settings.codes, width)

    def book_bytes(self, tokens: int, width: int) -> int:
        return 2 * _ENTRIES * width

    def fit(self, tokens: Tensor) -> None:
        every = tokens.flatten(0, 1)
        order = torch.randperm(len(every), generator=torch.Generator().manual_seed(0))
        points = self._parts(every[order[:_FITTED_TOKENS]])
        entries = points[:, torch.arange(_ENTRIES) % points.shape[1]]
        for _ in range(_ITERATIONS):
            members = _nearest(points, entries)[:, :, None].expand_as(points)
            # An entry that no point chose stays where it is.
            entries = entries.scatter_reduce(1, members, points, "mean", include_self=False)
        gathered = entries.permute(1, 2, 0).flatten(1)[:, : tokens.shape[2]]
        self.books = {"entries": to_half(gathered)}

    def encode(self, tokens: Tensor) -> Tensor:
        codes = _nearest(self._parts(tokens.flatten(0, 1)), self._parts(self.books["entries"]))
        return codes.T.byte().contiguous().view(*tokens.shape[:2], -1)

    def decode(self, codes: Tensor) -> Tensor:
        entries = self.books["entries"].float()  # (256, width): number i belongs to part i % parts
        width, parts = entries.shape[1], codes.shape[2]
        by_number = codes.flatten(0, 1).long().repeat(1, math.ceil(width / parts))[:, :width]
        return entries.gather(0, by_number).view(*codes.shape[:2], width)

    def _parts(self, tokens: Tensor) -> Tensor:
        """(count, width) to (parts, count, numbers in a part), padded with zeros."""
        count, width = tokens.shape
        parts = min(self.settings.codes, width)
        padded = F.pad(tokens.float(), (0, -width % parts))
        return padded.reshape(count, -1, parts).permute(2, 0, 1).contiguous()


def _nearest(points: Tensor, entries: Tensor) -> Tensor:
    """(parts, points). The nearest entry e to x has the largest e·x − ‖e‖² / 2."""
    offsets = entries.square().sum(dim=2, keepdim=True) / -2
    with torch.autocast(points.device.type, enabled=False):
        found = [
            _best_rows(torch.addmm(offset, book, chunk.T))
            for offset, book, part in zip(offsets, entries, points, strict=True)
            for chunk in part.split(_CACHED_TOKENS)
        ]
    return torch.cat(found).view(points.shape[:2])


def _best_rows(scores: Tensor) -> Tensor:
    """`scores.argmax(dim=0)`, by the one such kernel that torch vectorises on a CPU."""
    as_channels = scores[None, None].permute(0, 3, 1, 2)
    places: Tensor = F.max_pool2d(as_channels, (1, len(scores)), return_indices=True)[1]
    return places.flatten()
