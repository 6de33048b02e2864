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
from functools import partial
from pathlib import Path

import numpy as np
import PIL

from birt_engine.common.cores import usable_threads
from birt_engine.common.errors import InputError
from birt_engine.common.paths import cache_folder
from birt_engine.common.progress import Progress, no_progress
from birt_engine.config.schema.data import Data
from birt_engine.data.builtin.source import Pixels
from birt_engine.data.cache.row_cache import RowCache
from birt_engine.data.cache.row_files import DECODED, Records, folder_name
from birt_engine.data.cache.unpacked_archives import UnpackedArchive
from birt_engine.data.images import near_duplicates
from birt_engine.data.images.digests import content_digest as content_digest
from birt_engine.data.images.digests import digest_of as digest_of
from birt_engine.data.images.pictures import Picture, UnreadablePictureError, decode
from birt_engine.data.layouts.table import Survey

CHANNELS = 3
_Attempt = tuple[str, tuple[bytes, Picture] | str]
_FILES_PER_JOB = 8
_FILES_PER_REPORT = 2000
_BYTES_PER_WRITE = 2**22
_MOST_LOOSE_BYTES = 2 * 10**9  # of the cache for files that belong to no data set
_MOST_THREADS = 16
_FAINTEST = 4  # the least range of values that shows anything


@dataclass(frozen=True)
class Decoded:
    folder: Path
    pixels: RowCache
    records: Records  # one for each row of pixels
    row_of: dict[str, int]  # by file
    unreadable: dict[str, str]  # why, by file


def decode_files(
    files: Sequence[str], survey: Survey | None, data: Data, progress: Progress
) -> Decoded:
    """`files` are some of the survey's, or without a survey, any files."""
    shape, archive = (
        (CHANNELS, data.image_size, data.image_size),
        survey.archive if survey else None,
    )
    how = (survey and survey.path, data.resize, data.white_level, data.reading, PIL.__version__)
    folder = cache_folder() / "images" / folder_name(digest_of(ascii(how).encode()).hex(), shape)
    identities = dict(zip(files, _identities(files, progress), strict=True))
    file_of = {identity: file for file, identity in identities.items()}
    cache = RowCache(folder, DECODED, partial(_decode_again, file_of, archive, data))
    most_rows = (
        2 * len(survey.rows)
        if survey
        else max(2 * len(files), _MOST_LOOSE_BYTES // math.prod(shape))
    )
    if (new := len(file_of.keys() - cache.places.keys())) and len(cache.records) + new > most_rows:
        cache.start_over()  # most of it is of files that have changed or gone
    with cache.filling(file_of, progress) as missing:
        if archive:
            archive.check(map(file_of.__getitem__, missing), progress)
        reasons = _add(cache, {file_of[key]: key for key in missing}, data, progress)
    row_of = {file: cache.places[key] for file, key in identities.items() if key in cache.places}
    unreadable = {
        file: reasons[file_of[key]] for file, key in identities.items() if file not in row_of
    }
    return Decoded(folder, cache, cache.records, row_of, unreadable)


def _identities(files: Sequence[str], progress: Progress) -> Iterator[bytes]:
    for done, path in enumerate(map(os.path.abspath, files)):
        if done % _FILES_PER_REPORT == 0:
            progress("Looking for changed images", done, len(files))
        identity: tuple[str | int, ...] = (path,)
        with suppress(OSError):  # decoding reports it, with all the other unreadable files
            stat = os.stat(path)
            identity = (path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        yield digest_of(ascii(identity).encode())


def _add(
    cache: RowCache, identities: Mapping[str, bytes], data: Data, progress: Progress
) -> dict[str, str]:
    """Gives the unreadable files, each with its reason."""
    unreadable: dict[str, str] = {}
    waiting: list[tuple[tuple[object, ...], Pixels]] = []

    def write() -> None:
        if waiting:
            records, pixels = zip(*waiting, strict=True)
            waiting.clear()
            cache.append(np.array(list(records), DECODED.record), np.stack(pixels))

    try:
        for done, (file, result) in enumerate(_decode_all(list(identities), data), 1):
            if isinstance(result, str):
                unreadable[file] = result
            else:
                waiting.append((_record(identities[file], *result), result[1].pixels))
            if len(waiting) * CHANNELS * data.image_size**2 >= _BYTES_PER_WRITE:
                write()
            if done % _FILES_PER_JOB == 0 or done == len(identities):
                progress("Decoding images", done, len(identities))
    finally:
        write()
    return unreadable


def _record(identity: bytes, content: bytes, picture: Picture) -> tuple[object, ...]:
    pixels, was_cut_short, peak, _ = picture
    is_blank = np.ptp(pixels, axis=(1, 2)).max() < _FAINTEST
    digest, miniature = digest_of(pixels.tobytes()), near_duplicates.miniature(pixels)
    return content, digest, identity, miniature, is_blank, was_cut_short, peak, 0, 0


def _decode_again(
    file_of: Mapping[bytes, str], archive: UnpackedArchive | None, data: Data, records: Records
) -> Pixels:
    files, rows = [file_of[identity] for identity in records["file"].tolist()], []
    if archive:
        archive.check(files, no_progress)
    for (file, result), digest in zip(
        _decode_all(files, data), records["digest"].tolist(), strict=True
    ):
        if isinstance(result, str) or digest_of(result[1].pixels.tobytes()) != digest:
            message = "It has changed or gone, and the cache has lost its copy. Try again."
            raise InputError(f"Cannot read {file} again", message)
        rows.append(result[1].pixels)
    return np.stack(rows)


def _decode_all(files: Sequence[str], data: Data) -> Iterator[_Attempt]:
    """In order, and never far ahead of the reader. A text says why a file cannot be read."""

    def attempt(file: str) -> _Attempt:
        try:
            picture = decode(file, data.image_size, CHANNELS, data)
            return file, (content_digest(file), picture)
        except OSError as error:
            return file, error.strerror or str(error)
        except UnreadablePictureError as error:
            return file, error.message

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
