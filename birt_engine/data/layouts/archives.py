"""Zip and tar archives, unpacked once into the cache.

Only plain files and folders are made, so nothing that an archive holds can lead out of its folder.
"""

import errno
import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.common.text import format_bytes, printable
from birt_engine.data.cache.unpacked_archives import UnpackedArchive

_TAR_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
ENDINGS = (".zip", *_TAR_ENDINGS)
_SPREADSHEETS = (".xlsx", ".ods")  # which are zip files too
# Images hardly compress, so an archive that swells more than this is not what it seems.
MOST_GROWTH = 20
ALWAYS_ALLOWED_BYTES = 500_000_000
MOST_DEPTH = 50
# So that countless empty files or folders reach the limit too.
_ENTRY_BYTES, _FOLDER_BYTES = 512, 4096
_MOST_HEADER_BYTES = 1_000_000
_UTF_8_FLAG = 0x800
_CHUNK_BYTES = 2**22
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError)


class _Member(NamedTuple):
    name: str
    is_link: bool  # or anything else that is neither a file nor a folder
    contents: IO[bytes] | None  # None for a folder


def is_archive(path: Path) -> bool:
    """Programs save their projects as zip files under endings of their own."""
    name = path.name.lower()
    if not path.is_file() or name.endswith(_SPREADSHEETS):
        return False
    return name.endswith(ENDINGS) or zipfile.is_zipfile(path)


def _is_tar(archive: Path) -> bool:
    return archive.name.lower().endswith(_TAR_ENDINGS)


def unpacked(archive: Path, progress: Progress, utf_8_names: bool = True) -> UnpackedArchive:
    """The archive's contents, in a folder of its name. See `_zip_name` for `utf_8_names`."""
    name = Path(archive.stem).stem if archive.stem.lower().endswith(".tar") else archive.stem
    unpack = partial(_unpack_or_refuse, utf_8_names=utf_8_names)
    variant = "utf-8" * (utf_8_names and not _is_tar(archive))
    return UnpackedArchive(archive, name.strip(".") or "archive", unpack, variant, progress)


def _unpack_or_refuse(archive: Path, target: Path, progress: Progress, utf_8_names: bool) -> None:
    try:
        _unpack(archive, target, progress, utf_8_names)
    except (*_DAMAGE, OSError, ValueError, RecursionError) as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise  # the cache's fault, and not the archive's
        message = f"{printable(str(error)).rstrip('.')}.\nMend it, or unpack it yourself"
        raise InputError(
            f"Cannot unpack {archive}", f"{message} and set data.path to the folder."
        ) from error


def _unpack(archive: Path, target: Path, progress: Progress, utf_8_names: bool) -> None:
    target.mkdir(parents=True)
    size = archive.stat().st_size
    room = _Room(size, shutil.disk_usage(target).free)
    with archive.open("rb") as packed:
        is_tar = _is_tar(archive)
        members = _tar_members(packed, room) if is_tar else _zip_members(packed, room, utf_8_names)
        for member in members:
            path = target.joinpath(*_parts_of(member))
            (path.parent if member.contents else path).mkdir(parents=True, exist_ok=True)
            if member.contents:
                with member.contents, path.open("wb") as file:
                    while chunk := member.contents.read(_CHUNK_BYTES):
                        file.write(chunk)
                        progress(f"Unpacking {archive.name}", packed.tell(), size)


def _parts_of(member: _Member) -> tuple[str, ...]:
    path = PureWindowsPath(member.name)  # which takes either slash, and knows drives
    if path.anchor or ".." in path.parts:
        raise ValueError(f"Its entry {member.name} leads outside the archive")
    if member.is_link:
        raise ValueError(f"Its entry {member.name} is a link or a device, and not a file")
    return path.parts


class _Room:
    """Refuses an entry by its stated size, before it is read. No reader gives more than that."""

    def __init__(self, archive_bytes: int, free_bytes: int) -> None:
        self.limit = max(MOST_GROWTH * archive_bytes, ALWAYS_ALLOWED_BYTES)
        self.free_bytes, self.taken = free_bytes, 0
        self._folders: set[tuple[str, ...]] = set()

    def take(self, name: str, size: int) -> None:
        parts = PureWindowsPath(name).parts
        if len(parts) > MOST_DEPTH:
            raise ValueError(f"It has folders that are nested more than {MOST_DEPTH} deep")
        new_folders = {parts[:depth] for depth in range(1, len(parts))} - self._folders
        self._folders |= new_folders
        self.taken += max(size, _ENTRY_BYTES) + len(new_folders) * _FOLDER_BYTES
        if self.taken > self.limit:
            raise ValueError(
                f"It unpacks to more than the limit of {format_bytes(self.limit)}, which is "
                f"{MOST_GROWTH} times its size and at least {format_bytes(ALWAYS_ALLOWED_BYTES)}"
            )
        if self.taken > self.free_bytes:
            free = format_bytes(self.free_bytes)
            raise ValueError(f"It unpacks to more than the {free} that are free for the cache")


def _zip_members(packed: IO[bytes], room: _Room, utf_8_names: bool) -> Iterator[_Member]:
    with zipfile.ZipFile(packed) as archive:
        for entry in archive.infolist():
            room.take(entry.filename, entry.file_size)
        for entry in archive.infolist():
            try:
                contents = None if entry.filename.endswith(("/", "\\")) else archive.open(entry)
            except RuntimeError as error:
                raise ValueError("It needs a password, or is packed in a rare way") from error
            name = _zip_name(entry) if utf_8_names else entry.filename
            yield _Member(name, stat.S_ISLNK(entry.external_attr >> 16), contents)


def _zip_name(entry: zipfile.ZipInfo) -> str:
    """macOS and `zip` write UTF-8 without saying so, and Python then assumes code page 437."""
    if not entry.flag_bits & _UTF_8_FLAG:
        with suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


class _TarEntry(tarfile.TarInfo):
    """tarfile reads a long name or an extended header whole, whatever size it claims."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if not self.isfile() and self.size > _MOST_HEADER_BYTES:
            raise ValueError(f"It has a header of {format_bytes(self.size)}")
        return super()._proc_member(archive)  # type: ignore[misc, no-any-return]


def _tar_members(packed: IO[bytes], room: _Room) -> Iterator[_Member]:
    with tarfile.open(fileobj=packed, tarinfo=_TarEntry) as archive:
        for entry in archive:
            room.take(entry.name, entry.size)
            contents = archive.extractfile(entry) if entry.isfile() else None
            yield _Member(entry.name, not (entry.isfile() or entry.isdir()), contents)
