"""The cache of a frozen g's outputs, so that runs encode each image only once.

A cache belongs to one g and one way of computing it. It holds the outputs in half precision, by
the digest of each image's pixels.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from xxhash import xxh3_128

from birt_engine.backbones.backbone import Backbone
from birt_engine.common.errors import InputError
from birt_engine.common.paths import cache_folder
from birt_engine.common.progress import Progress
from birt_engine.data.cache.row_cache import Entry, RowCache, folder_name
from birt_engine.data.images.digests import content_digest
from birt_engine.data.images.image_set import Images, MappedRows
from birt_engine.training.learner.encoding import batch_rows, encoder_identity, storing_encoder


def encode_once(backbone: Backbone, splits: Sequence[Images], progress: Progress) -> list[Images]:
    """The same images, as g's outputs."""
    source = _Source(backbone, splits)
    cache = RowCache(_folder(backbone, source), "encoded", source.rows)
    with cache.filling(source.places, progress) as missing:
        size = batch_rows(backbone)
        for start in range(0, len(missing), size):
            progress("Encoding images", start, len(missing))
            entries = source.entries(missing[start : start + size])
            cache.append(entries, source.rows(entries))
    places = [np.array([cache.entries[d].place for d in each], np.int64) for each in source.digests]
    return [
        replace(images, pixels=MappedRows(cache, own), known_digests=known)
        for images, own, known in zip(splits, places, source.digests, strict=True)
    ]


class _Source:
    """Makes the cache's entries and rows from the images, when they are missing or damaged."""

    def __init__(self, backbone: Backbone, splits: Sequence[Images]) -> None:
        self._backbone, self._splits = backbone, splits
        self.digests = [images.digests() for images in splits]
        self.places = {
            digest: (split, row)
            for split, digests in enumerate(self.digests)
            for row, digest in enumerate(digests)
        }
        self.image_shape = next(tuple(each.pixels.shape[1:]) for each in splits if len(each))

    @cached_property
    def _encode(self) -> Callable[[Tensor], Tensor]:
        """A run that finds every row in the cache never builds it."""
        return storing_encoder(self._backbone)

    def entries(self, digests: Sequence[bytes]) -> list[Entry]:
        return [Entry(digest, self._content(digest), digest) for digest in digests]

    def _content(self, digest: bytes) -> bytes:
        """Lets a photo be erased even after its decoded cache has gone."""
        split, row = self.places[digest]
        if files := self._splits[split].files:
            with suppress(OSError, InputError):
                return content_digest(files[row])
        return digest

    def rows(self, entries: list[Entry]) -> NDArray[Any]:
        places = (self.places[entry.digest] for entry in entries)
        pixels = torch.cat(
            [
                self._splits[split].pixels[torch.tensor([row for _, row in run])]
                for split, run in groupby(places, key=lambda place: place[0])
            ]
        )
        size = batch_rows(self._backbone)
        if self._backbone.device.type != "cpu":  # there, a batch's size changes the last bits
            pixels = torch.cat([pixels, pixels.new_zeros(-len(pixels) % size, *self.image_shape)])
        rows = [self._encode(batch).numpy() for batch in pixels.split(size)]
        return np.concatenate(rows)[: len(entries)]


def _folder(backbone: Backbone, source: _Source) -> Path:
    # The thread count changes the last bits of the filter stem's outputs.
    threads = None if backbone.preset.model.pretrained else torch.get_num_threads()
    kind = (repr(backbone.encoder), source.image_shape, encoder_identity(backbone), threads)
    digest = xxh3_128(repr(kind).encode())
    for weight in backbone.encoder.state_dict().values():
        digest.update(weight.cpu().contiguous().numpy().data)
    key, parent = digest.hexdigest()[:20], cache_folder() / "encoded"
    if known := [path for path in parent.glob(f"{key}-*") if path.is_dir()]:
        return known[0]
    example = source.rows(source.entries([next(iter(source.places))]))
    return parent / folder_name(key, example.shape[1:])
