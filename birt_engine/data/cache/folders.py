"""Which folders are birt-tui's caches, how large they are, and the limit on their total size."""

import gc
import json
import math
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import Timeout
from xxhash import xxh3_64_hexdigest

from birt_engine.common.errors import InputError
from birt_engine.common.files import replace_text
from birt_engine.common.paths import cache_folder
from birt_engine.data.cache.lock import count_users, lock_of, writing_to_cache

LIMIT_VARIABLE = "BIRT_TUI_CACHE_GB"
DEFAULT_LIMIT_GB = 20
MANIFEST_FILE = "manifest"  # of an unpacked archive: each file's size and digest
_DOWNLOADED = "cifar-10-batches-py|cifar-100-python"
_HASHED = r"[0-9a-f]{20,32}(-[0-9a-fx]+)?"
# Each kind's parent folder, and the names that birt-tui gives. Nothing else is ever deleted.
_PLACES = [
    ("decoded", "images", _HASHED),
    ("encoded", "encoded", _HASHED),
    ("archives", "archives", _HASHED),
    ("downloads", "downloads", _DOWNLOADED),
    ("downloads", "", _DOWNLOADED),
]


class Cache(NamedTuple):
    kind: str  # decoded, encoded, archives or downloads
    path: Path
    bytes: int
    changed: float  # when it was last used


def cache_folders() -> list[tuple[str, Path]]:
    """Each with its kind."""
    return [
        (kind, folder)
        for kind, parent, pattern in _PLACES
        for folder in (cache_folder() / parent).glob("*")
        if re.fullmatch(pattern, folder.name) and folder.is_dir() and not folder.is_symlink()
    ]


def list_caches() -> list[Cache]:
    """The largest first."""
    caches = []
    for kind, folder in cache_folders():
        with suppress(FileNotFoundError):  # it was deleted meanwhile
            caches.append(Cache(kind, folder, _size_of(folder), folder.stat().st_mtime))
    return sorted(caches, key=lambda cache: -cache.bytes)


def _size_of(folder: Path) -> int:
    if manifest := read_checked(folder / MANIFEST_FILE):  # quicker than listing the files
        return sum(size for size, _ in manifest.values())
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return size


def delete_if_unused(folder: Path) -> bool:
    """Says whether the cache is gone."""
    with writing_to_cache(folder.parent), suppress(Timeout), lock_of(folder):
        if count_users(folder):
            gc.collect()  # a run that has ended in this process may not have been freed yet
        if not count_users(folder):
            shutil.rmtree(folder, ignore_errors=True)
    return not folder.exists()


def limit_bytes() -> int:
    text = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError):
        if 0 <= (limit := float(text) * 1e9) < math.inf:
            return round(limit)
    message = f"It is {text!r}. Set it to a number of gigabytes, such as {DEFAULT_LIMIT_GB}."
    raise InputError(f"Cannot use {LIMIT_VARIABLE}", message)


def make_room(needed: int = 0) -> None:
    """Deletes the least recently used caches, until `needed` more bytes fit under the limit.

    The latest encoded cache stays: a run that is decoding a few new images is about to use it.
    """
    caches = sorted(list_caches(), key=lambda cache: cache.changed)
    excess = sum(cache.bytes for cache in caches) + needed - limit_bytes()
    spared = [cache for cache in caches if cache.kind == "encoded"][-1:]
    for cache in caches:
        if excess > 0 and cache not in spared and delete_if_unused(cache.path):
            excess -= cache.bytes


def write_checked(path: Path, value: object) -> None:
    """A small JSON file in a cache, which starts with its own checksum."""
    text = json.dumps(value)
    replace_text(path, f"{_checksum(path, text.encode())}\n{text}")


def read_checked(path: Path) -> Any:
    """None if the file is missing or damaged."""
    try:
        checksum, _, text = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return json.loads(text) if checksum == _checksum(path, text).encode() else None


def _checksum(path: Path, text: bytes) -> str:
    return xxh3_64_hexdigest(path.name.encode() + text)
