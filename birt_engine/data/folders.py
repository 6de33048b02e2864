"""Class folders, decoded and resized once into a cache."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from birt_engine.data.layout import class_faults, scan_layout, unusable_images
from birt_engine.data.pictures import UnreadablePictureError, read_picture
from birt_engine.data.source import (
    LabelledImages,
    Pixels,
    Progress,
    Source,
    check_room,
    taking_turns,
)
from birt_engine.files import replacing
from birt_engine.paths import cache_folder

CHANNELS = 3
_FILES_PER_REPORT = 32


def load_folders(root: Path, side: int, progress: Progress) -> Source:
    progress("Looking for images", 0, 0)
    layout = scan_layout(root)
    names = list(layout.train)
    splits = [split for split in (layout.train, layout.test) if split is not None]
    files = [path for split in splits for name in names for path in split.get(name, [])]
    check_room(len(files), CHANNELS, side)
    if faults := class_faults(layout):
        raise unusable_images(root, faults + _decode(files, side, progress)[1])
    pixels = _cached_pixels(root, files, side, progress)
    labels = [np.repeat(np.arange(len(names)), [len(s[name]) for name in names]) for s in splits]
    parts = np.split(pixels, [len(labels[0])])
    train, *test = map(LabelledImages, parts, labels)
    notes = []
    if skipped := layout.skipped:
        notes.append(f"Skipped {len(skipped)} file(s) of no image format, such as {skipped[0]!r}.")
    if unused := layout.unused:
        notes.append(f"Left out {len(unused)} folder(s) or loose image(s), such as {unused[0]!r}.")
    return Source(names, train, test[0] if test else None, notes)


def _digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(ascii(list(parts)).encode()).hexdigest()[:20]


def _file_identity(path: str) -> tuple[str | int, ...]:
    with suppress(OSError):  # decoding reports it, with all the other unreadable files
        stat = os.stat(path)
        return path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return (path,)


def _cached_pixels(root: Path, files: Sequence[str], side: int, progress: Progress) -> Pixels:
    folder = cache_folder() / "images" / _digest([root, side])
    cached = folder / f"{_digest(map(_file_identity, files))}.npy"
    with taking_turns(folder.with_suffix(".lock"), progress):
        with suppress(OSError, ValueError, EOFError):  # missing or damaged
            return np.asarray(np.load(cached, mmap_mode="r"))
        pixels, faults = _decode(files, side, progress)
        if faults:
            raise unusable_images(root, faults)
        for outdated in list(folder.glob("*")):
            outdated.unlink()
        with replacing(cached) as file:
            np.save(file, pixels)
        return np.asarray(np.load(cached, mmap_mode="r"))


def _decode(files: Sequence[str], side: int, progress: Progress) -> tuple[Pixels, list[str]]:
    pixels = np.empty((len(files), CHANNELS, side, side), np.uint8)

    def decode_from(start: int) -> list[str]:
        faults = []
        for index, path in enumerate(files[start : start + _FILES_PER_REPORT], start):
            try:
                pixels[index] = read_picture(path, side)
            except UnreadablePictureError as error:
                faults.append(f"{path} cannot be read: {error.message}")
        return faults

    faults: list[str] = []
    starts = range(0, len(files), _FILES_PER_REPORT)
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        for start, found in zip(starts, pool.map(decode_from, starts), strict=True):
            faults += found
            progress("Decoding images", min(start + _FILES_PER_REPORT, len(files)), len(files))
    finally:
        pool.shutdown(cancel_futures=True)
    return pixels, faults
