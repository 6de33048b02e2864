"""The cache of decoded images, one for each data set and way of reading it.

A file is decoded again only when it has changed, and a stop keeps what is done. The index holds
what warnings need to know of the pixels, so that they need not be read.
"""

import math
import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import PIL
from numpy.typing import NDArray

from birt_engine.common.errors import InputError
from birt_engine.common.limits import usable_threads
from birt_engine.common.paths import cache_folder
from birt_engine.common.progress import Progress, no_progress
from birt_engine.config.schema.data import PICTURE_KEYS, Data
from birt_engine.data.builtin.source import Pixels
from birt_engine.data.cache.archives import archive_of, checked_archives, local_file
from birt_engine.data.cache.row_cache import Entry, RowCache, folder_name
from birt_engine.data.images.copies import SIGNATURE_BYTES, miniature, signatures_of
from birt_engine.data.images.digests import content_digest, digest_of
from birt_engine.data.images.pictures import Picture, UnreadablePictureError, decode
from birt_engine.data.layouts.table import Survey

CHANNELS = 3
_FACTS = np.dtype(
    [
        ("is_blank", "?"),
        ("was_cut_short", "?"),
        ("has_more_frames", "?"),
        ("grey_range", "<f8", 2),
        ("signature", "i1", SIGNATURE_BYTES),
    ]
)
_FILES_PER_JOB = 8
_FILES_PER_REPORT = 2000
_BYTES_PER_WRITE = 2**22
_MOST_LOOSE_BYTES = 2 * 10**9  # of the cache for files that belong to no data set
_MOST_THREADS = 16
_FAINTEST = 4  # the least range of values that shows anything


class _Result(NamedTuple):
    content: bytes
    digest: bytes
    picture: Picture
    miniature: NDArray[np.uint8]


_Attempt = tuple[str, _Result | str]


@dataclass(frozen=True)
class Decoded:
    data: Data  # how the files were read
    pixels: RowCache
    entries: dict[str, Entry]  # by file
    unreadable: dict[str, str]  # why, by file

    def facts(self, files: Sequence[str]) -> NDArray[Any]:
        return np.frombuffer(b"".join(self.entries[file].facts for file in files), _FACTS)


def decode_files(
    files: Sequence[str], survey: Survey | None, data: Data, progress: Progress
) -> Decoded:
    """`files` are some of the survey's, or without a survey, any files."""
    shape = (CHANNELS, data.image_size, data.image_size)
    how = (survey and survey.path, [getattr(data, key) for key in PICTURE_KEYS], PIL.__version__)
    folder = cache_folder() / "images" / folder_name(digest_of(ascii(how).encode()).hex(), shape)
    keys = dict(zip(files, _keys(files, progress), strict=True))
    file_of = {key: file for file, key in keys.items()}
    cache = RowCache(folder, "decoded", partial(_decode_again, file_of, data))
    loose_rows = max(2 * len(files), _MOST_LOOSE_BYTES // math.prod(shape))
    with cache.filling(
        file_of, progress, 2 * len(survey.rows) if survey else loose_rows
    ) as missing:
        reasons = _add(cache, {file_of[key]: key for key in missing}, data, progress)
    entries = {file: cache.entries[key] for file, key in keys.items() if key in cache.entries}
    unreadable = {file: reasons[file_of[key]] for file, key in keys.items() if file not in entries}
    return Decoded(data, cache, entries, unreadable)


def _keys(files: Sequence[str], progress: Progress) -> Iterator[bytes]:
    """Each changes when its file does, or the archive that holds it."""
    holder_of = lru_cache(archive_of)
    for done, path in enumerate(map(os.path.abspath, files)):
        if done % _FILES_PER_REPORT == 0:
            progress("Looking for changed images", done, len(files))
        state: tuple[str | int, ...] = (path,)
        with suppress(OSError):  # decoding reports it, with all the other unreadable files
            stat = os.stat(holder_of(os.path.dirname(path)) or path)
            state = (path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        yield digest_of(ascii(state).encode())


def _add(
    cache: RowCache, keys: Mapping[str, bytes], data: Data, progress: Progress
) -> dict[str, str]:
    """Gives the unreadable files, each with its reason."""
    unreadable: dict[str, str] = {}
    waiting: dict[bytes, _Result] = {}
    try:
        for done, (file, result) in enumerate(_decode_all(list(keys), data, progress), 1):
            if isinstance(result, str):
                unreadable[file] = result
            else:
                waiting[keys[file]] = result
            if len(waiting) * CHANNELS * data.image_size**2 >= _BYTES_PER_WRITE:
                full, waiting = waiting, {}
                _append(cache, full)
            if done % _FILES_PER_JOB == 0 or done == len(keys):
                progress("Decoding images", done, len(keys))
    finally:
        if waiting:
            _append(cache, waiting)
    return unreadable


def _append(cache: RowCache, results: Mapping[bytes, _Result]) -> None:
    signatures = signatures_of(np.stack([result.miniature for result in results.values()]))
    entries = []
    for (key, (content, digest, picture, _)), signature in zip(
        results.items(), signatures, strict=True
    ):
        is_blank = np.ptp(picture.pixels, axis=(1, 2)).max() < _FAINTEST
        facts = (
            is_blank,
            picture.was_cut_short,
            picture.has_more_frames,
            picture.grey_range,
            signature,
        )
        entries.append(Entry(key, content, digest, np.array(facts, _FACTS).tobytes()))
    cache.append(entries, np.stack([result.picture.pixels for result in results.values()]))


def _decode_again(file_of: Mapping[bytes, str], data: Data, entries: list[Entry]) -> Pixels:
    results, rows = _decode_all([file_of[entry.key] for entry in entries], data, no_progress), []
    for (file, result), entry in zip(results, entries, strict=True):
        if isinstance(result, str) or result.digest != entry.digest:
            message = "It has changed or gone, and the cache has lost its copy. Try again."
            raise InputError(f"Cannot read {file} again", message)
        rows.append(result.picture.pixels)
    return np.stack(rows)


def _decode_all(files: Sequence[str], data: Data, progress: Progress) -> Iterator[_Attempt]:
    """In order, and never far ahead of the reader. A text says why a file cannot be read."""

    def attempt(file: str) -> _Attempt:
        try:
            picture = decode(local := local_file(file), data.image_size, CHANNELS, data)
            digests = content_digest(local), digest_of(picture.pixels.tobytes())
            return file, _Result(*digests, picture, miniature(picture.pixels))
        except OSError as error:
            return file, error.strerror or str(error)
        except UnreadablePictureError as error:
            return file, error.message

    _in_use = checked_archives(files, progress)
    threads = usable_threads(_MOST_THREADS)
    jobs: deque[Future[list[_Attempt]]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for start in range(0, len(files), _FILES_PER_JOB):
            jobs.append(pool.submit(list, map(attempt, files[start : start + _FILES_PER_JOB])))
            if len(jobs) > 2 * threads:
                yield from jobs.popleft().result()
        for job in jobs:
            yield from job.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
