"""A digest of the images themselves: neither their path nor the order of learning changes it."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, pairwise

from birt_engine.common.progress import Progress, no_progress
from birt_engine.data.builtin.source import Indices
from birt_engine.data.cache.checked_files import read_checked, write_checked
from birt_engine.data.tasks.splitting import Selection, SplitData

_BYTES_AT_ONCE = 2**24
_Part = tuple[bytes, Selection, slice]  # a cell's images of one split, under a heading


def fingerprint(split_data: SplitData, progress: Progress) -> str:
    """The cache remembers it by the images' own digests, so it reads their pixels only once."""
    parts = list(_parts(split_data))
    if split_data.cache is None:
        return _of_pixels(parts, no_progress)
    key = hashlib.sha256()
    for heading, selection, rows in parts:
        key.update(heading + b"".join((selection.digests or [])[rows]))
    remembered = split_data.cache / f"{key.hexdigest()[:32]}.fingerprint"
    if known := read_checked(remembered):
        return str(known)
    found = _of_pixels(parts, progress)
    with suppress(OSError):  # it only saves time
        write_checked(remembered, found)
    return found


def _parts(split_data: SplitData) -> Iterator[_Part]:
    cells = split_data.curriculum.cells
    train = pairwise(accumulate((cell.sizes.train for cell in cells), initial=0))
    evaluation = pairwise(accumulate((cell.sizes.evaluation for cell in cells), initial=0))
    by_name = sorted(zip(cells, train, evaluation, strict=True), key=lambda entry: entry[0][:2])
    for cell, *spans in by_name:
        name = cell.class_name if cell.domain is None else (cell.class_name, cell.domain)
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
