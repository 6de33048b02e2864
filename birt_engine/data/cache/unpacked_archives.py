"""The cache of unpacked archives. A manifest holds each file's size and digest.

Names, sizes and label files are checked whenever an archive is opened, and an image's bytes just
before they are decoded. Whatever is damaged is unpacked again.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from birt_engine.common.files import remove, retry_while_in_use
from birt_engine.common.paths import cache_folder
from birt_engine.common.progress import Progress, no_progress
from birt_engine.data.cache.checked_files import read_checked, write_checked
from birt_engine.data.cache.folders import MANIFEST_FILE, delete_if_unused, make_room
from birt_engine.data.cache.lock import InUse, cache_lock
from birt_engine.data.images.digests import content_digest
from birt_engine.data.images.formats import is_picture

Unpack = Callable[[Path, Path, Progress], None]  # an archive, into a folder that it makes
_FILES_PER_REPORT = 500


class UnpackedArchive:
    """Its files stay in `root` for as long as this object lives."""

    def __init__(
        self, archive: Path, name: str, unpack: Unpack, variant: str, progress: Progress
    ) -> None:
        """`variant` tells apart the ways of unpacking one archive."""
        self._variant = variant
        status, self._archive, self._unpack = archive.stat(), archive, unpack
        version = ascii((status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode()
        key = hashlib.sha256(bytes(archive) + b"\0" + variant.encode()).hexdigest()[:20]
        self._folder = (
            cache_folder() / "archives" / f"{key}-{hashlib.sha256(version).hexdigest()[:12]}"
        )
        self.root = self._folder / "files" / name
        with cache_lock(self._folder, progress):
            self._in_use = InUse(self._folder)
            self._manifest: dict[str, list[Any]] = read_checked(self._folder / MANIFEST_FILE) or {}
            sizes = {name: size for name, (size, _) in self._manifest.items()}
            is_whole = self.root.is_dir() and _sizes_under(self.root) == sizes
            if not is_whole or not all(self._is_sound(n) for n in sizes if not is_picture(n)):
                for other in self._folder.parent.glob(f"{key}-*"):
                    if other.is_dir() and other != self._folder:  # the archive has since changed
                        delete_if_unused(other)
                self._restore(progress)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process takes its own lock."""
        return type(self), (self._archive, self.root.name, self._unpack, self._variant, no_progress)

    def check(self, files: Iterable[str], progress: Progress) -> None:
        """Makes sure that these files under `root` are as the archive has them."""
        names = [os.path.relpath(file, self.root) for file in files]
        for done, name in enumerate(names):
            if done % _FILES_PER_REPORT == 0:
                progress(f"Checking {self._archive.name}", done, len(names))
            if not self._is_sound(name):
                with cache_lock(self._folder, progress):
                    return self._restore(progress)
        return None

    def _is_sound(self, name: str) -> bool:
        with suppress(OSError, KeyError):
            return bool(content_digest(self.root / name).hex() == self._manifest[name][1])
        return False

    def _restore(self, progress: Progress) -> None:
        """Only damaged files are replaced, so that other runs can go on reading the rest."""
        fresh = self._folder / "unfinished"
        shutil.rmtree(fresh, ignore_errors=True)
        try:
            make_room(self._archive.stat().st_size)
            self._unpack(self._archive, fresh, progress)
            sizes, self._manifest = _sizes_under(fresh), {}
            for done, (name, size) in enumerate(sizes.items()):
                if done % _FILES_PER_REPORT == 0:
                    progress(f"Checking {self._archive.name}", done, len(sizes))
                self._manifest[name] = [size, content_digest(fresh / name).hex()]
            self._take_from(fresh)
            write_checked(self._folder / MANIFEST_FILE, self._manifest)
        finally:
            shutil.rmtree(fresh, ignore_errors=True)
            with suppress(OSError):
                self._folder.rmdir()  # a refused archive leaves nothing
        make_room()

    def _take_from(self, fresh: Path) -> None:
        if not self.root.exists():
            self.root.parent.mkdir(exist_ok=True)
            return retry_while_in_use(lambda: fresh.rename(self.root))
        for name in _sizes_under(self.root).keys() - self._manifest.keys():
            remove(self.root / name)
        for name in self._manifest:
            if not self._is_sound(name):
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                os.replace(fresh / name, self.root / name)
        return None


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
                if name == MANIFEST_FILE or content_digest(folder / name) in contents:
                    remove(folder / name)
