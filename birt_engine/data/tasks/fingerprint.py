"""A digest of the images themselves: neither their path nor the order of learning changes it."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, pairwise

from birt_engine.common.paths import cache_folder
from birt_engine.common.progress import Progress, no_progress
from birt_engine.data.builtin.source import Indices
from birt_engine.data.cache.folders import read_checked, write_checked
from birt_engine.data.cache.row_cache import RowCache
from birt_engine.data.tasks.splitting import ResizedRows, Selection, SplitData

_BYTES_AT_ONCE = 2**24
_Part = tuple[bytes, Selection, slice]  # a class's images of one split, under a heading


def fingerprint(split_data: SplitData, progress: Progress) -> str:
    """The cache remembers it by the images' own digests, so it reads their pixels only once."""
    parts, pixels = list(_parts(split_data)), split_data.train.pixels
    if not isinstance(pixels, RowCache | ResizedRows):
        return _of_pixels(parts, no_progress)
    key = hashlib.sha256()
    for heading, selection, rows in parts:
        key.update(heading + b"".join((selection.digests or [])[rows]))
    folder = (
        pixels.folder if isinstance(pixels, RowCache) else cache_folder() / "images" / ("0" * 32)
    )
    remembered = folder / f"{key.hexdigest()[:32]}.fingerprint"
    if known := read_checked(remembered):
        return str(known)
    found = _of_pixels(parts, progress)
    with suppress(OSError):  # it only saves time
        write_checked(remembered, found)
    return found


def _parts(split_data: SplitData) -> Iterator[_Part]:
    entries = split_data.curriculum.entries
    train = pairwise(accumulate((entry.sizes.train for entry in entries), initial=0))
    evaluation = pairwise(accumulate((entry.sizes.evaluation for entry in entries), initial=0))
    by_name = sorted(zip(entries, train, evaluation, strict=True), key=lambda each: each[0].key)
    for entry, *spans in by_name:
        name = entry.class_name if entry.domain is None else (entry.class_name, entry.domain)
        for selection, (start, stop) in zip(
            (split_data.train, split_data.evaluation), spans, strict=True
        ):
            heading = ascii((name, stop - start, *selection.pixels.shape[1:]))
            yield heading.encode(), selection, slice(start, stop)


def _of_pixels(parts: list[_Part], progress: Progress) -> str:
    digest, done = hashlib.sha256(), 0
    total = sum(rows.stop - rows.start for _, _, rows in parts)
    for heading, selection, rows in parts:
        digest.update(heading)
        for places in _in_chunks(selection, selection.places[rows]):
            digest.update(selection.pixels[places].tobytes())
            progress("Checking the images", done := done + len(places), total)
    return digest.hexdigest()


def _in_chunks(selection: Selection, places: Indices) -> Iterator[Indices]:
    _, channels, height, width = selection.pixels.shape
    step = _BYTES_AT_ONCE // (channels * height * width)
    return (places[start : start + step] for start in range(0, len(places), step))
