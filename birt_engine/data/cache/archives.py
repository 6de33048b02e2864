"""The cache of unpacked archives.

A file in an archive goes by a path through it, such as `pics.zip/ant/1.png`, which stays valid when
the cache is cleared. A manifest holds each file's size and digest. Names, sizes and label files are
checked whenever an archive is opened, and an image's bytes just before they are decoded. Whatever
is damaged is unpacked again.
"""

import hashlib
import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from birt_engine.common.files import file_sha256, remove, retry_while_in_use
from birt_engine.common.paths import cache_folder
from birt_engine.common.progress import Progress, no_progress
from birt_engine.data.cache.folders import (
    MANIFEST_FILE,
    delete_if_unused,
    make_room,
    read_checked,
    write_checked,
)
from birt_engine.data.cache.lock import InUse, cache_lock
from birt_engine.data.images.formats import is_picture
from birt_engine.data.layouts.unpacking import is_archive, unpack

_FILES_PER_REPORT = 500


def archive_of(path: str | Path) -> Path | None:
    """The archive that `path` is, or leads into."""
    path = Path(os.path.abspath(path))
    existing = next(filter(os.path.exists, (path, *path.parents)), path)
    return existing if is_archive(existing) else None


def local_file(path: str | Path) -> str:
    """Where a file can be opened: at `path`, or in the cache if `path` leads into an archive."""
    if os.path.exists(path) or not (archive := archive_of(path)):
        return str(path)
    file = _folder_of(archive) / "files" / os.path.relpath(path, archive)
    return str(file) if os.path.exists(file) else UnpackedArchive(archive, no_progress).file(path)


def checked_archives(files: Iterable[str], progress: Progress) -> list["UnpackedArchive"]:
    """The archives that hold any of these files, with those files checked."""
    members, holder_of = defaultdict(list), lru_cache(archive_of)
    for file in files:
        if archive := holder_of(os.path.dirname(file)):
            members[archive].append(file)
    unpacked = [UnpackedArchive(archive, progress) for archive in members]
    for each, own in zip(unpacked, members.values(), strict=True):
        each.check(own, progress)
    return unpacked


def _folder_of(archive: Path) -> Path:
    """Named for the archive's path, and then for its state."""
    status = archive.stat()
    state = ascii((status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode()
    names = hashlib.sha256(bytes(archive)).hexdigest()[:20], hashlib.sha256(state).hexdigest()[:12]
    return cache_folder() / "archives" / "-".join(names)


class UnpackedArchive:
    """Its files stay in the cache for as long as this object lives."""

    def __init__(self, archive: Path, progress: Progress) -> None:
        self._archive, self._folder = archive, _folder_of(archive)
        self.root = self._folder / "files"
        with cache_lock(self._folder, progress):
            self._in_use = InUse(self._folder)
            self._manifest: dict[str, list[Any]] = read_checked(self._folder / MANIFEST_FILE) or {}
            sizes = {name: size for name, (size, _) in self._manifest.items()}
            is_whole = self.root.is_dir() and _sizes_under(self.root) == sizes
            if not is_whole or not all(self._is_sound(n) for n in sizes if not is_picture(n)):
                for other in self._folder.parent.glob(f"{self._folder.name[:20]}-*"):
                    if other.is_dir() and other != self._folder:  # the archive has since changed
                        delete_if_unused(other)
                self._restore(progress)

    def file(self, path: str | Path) -> str:
        """Where a path through the archive lies in the cache."""
        return str(self.root / os.path.relpath(path, self._archive))

    def check(self, files: Iterable[str], progress: Progress) -> None:
        """Makes sure that these files are as the archive has them."""
        names = [os.path.relpath(file, self._archive) for file in files]
        for done, name in enumerate(names):
            if done % _FILES_PER_REPORT == 0:
                progress(f"Checking {self._archive.name}", done, len(names))
            if not self._is_sound(name):
                with cache_lock(self._folder, progress):
                    return self._restore(progress)
        return None

    def _is_sound(self, name: str) -> bool:
        with suppress(OSError, KeyError):
            return bool(_digest(self.root / name) == self._manifest[name][1])
        return False

    def _restore(self, progress: Progress) -> None:
        """Only damaged files are replaced, so that other runs can go on reading the rest."""
        fresh = self._folder / "unfinished"
        shutil.rmtree(fresh, ignore_errors=True)
        try:
            make_room(self._archive.stat().st_size)
            unpack(self._archive, fresh, progress)
            sizes, self._manifest = _sizes_under(fresh), {}
            for done, (name, size) in enumerate(sizes.items()):
                if done % _FILES_PER_REPORT == 0:
                    progress(f"Checking {self._archive.name}", done, len(sizes))
                self._manifest[name] = [size, _digest(fresh / name)]
            self._take_from(fresh)
            write_checked(self._folder / MANIFEST_FILE, self._manifest)
        finally:
            shutil.rmtree(fresh, ignore_errors=True)
            with suppress(OSError):
                self._folder.rmdir()  # a refused archive leaves nothing
        make_room()

    def _take_from(self, fresh: Path) -> None:
        if not self.root.exists():
            return retry_while_in_use(lambda: fresh.rename(self.root))
        for name in _sizes_under(self.root).keys() - self._manifest.keys():
            remove(self.root / name)
        for name in self._manifest:
            if not self._is_sound(name):
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                os.replace(fresh / name, self.root / name)
        return None


def _digest(file: Path) -> str:
    """The same as `content_digest` gives."""
    return file_sha256(file)[:32]


def _sizes_under(root: Path) -> dict[str, int]:
    start = len(str(root)) + 1
    files = (os.path.join(parent, name) for parent, _, names in os.walk(root) for name in names)
    return {file[start:]: os.lstat(file).st_size for file in files}


def erase(folder: Path, contents: Collection[bytes]) -> None:
    """Deletes an unpacked archive that may hold one of these files, as its label files name it.

    While a run is using it, only those files and the manifest go.
    """
    manifest = read_checked(folder / MANIFEST_FILE)
    if manifest and not any(bytes.fromhex(digest) in contents for _, digest in manifest.values()):
        return
    if not delete_if_unused(folder):
        with cache_lock(folder):
            for name in _sizes_under(folder):
                if name == MANIFEST_FILE or bytes.fromhex(_digest(folder / name)) in contents:
                    remove(folder / name)
