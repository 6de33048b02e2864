"""Unpacking zip and tar archives, and the parquet files in which Hugging Face keeps images.

Only plain files and folders are made, so nothing that an archive holds can lead out of its folder.
"""

import errno
import lzma
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.common.text import format_bytes, printable
from birt_engine.data.layouts.parquet import files_in_parquet

_TAR_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
ARCHIVE_ENDINGS = (".zip", ".parquet", *_TAR_ENDINGS)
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
    return name.endswith(ARCHIVE_ENDINGS) or zipfile.is_zipfile(path)


def folder_name(archive: str) -> str:
    """What its contents would be called. The shards of one split have one name, or none."""
    if archive.lower().endswith(".parquet"):
        return re.sub(r"[-_]?(\d.*|\.parquet)", "", Path(archive).name)
    return re.sub(r"(\.tar)?\.[^.]*$", "", Path(archive).name, flags=re.IGNORECASE)


def unpack(archive: Path, target: Path, progress: Progress) -> None:
    """Into a folder that it makes."""
    try:
        _unpack(archive, target, progress)
    except (*_DAMAGE, OSError, ValueError, RecursionError) as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise  # the cache's fault, and not the archive's
        message = f"{printable(str(error)).rstrip('.')}.\nMend it, or unpack it yourself"
        raise InputError(
            f"Cannot unpack {archive}", f"{message} and set data.path to the folder."
        ) from error


def _unpack(archive: Path, target: Path, progress: Progress) -> None:
    target.mkdir(parents=True)
    size = archive.stat().st_size
    room = _Room(size, shutil.disk_usage(target).free)
    with archive.open("rb") as packed:
        for member in _members(archive.name.lower(), packed, room):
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


def _members(name: str, packed: IO[bytes], room: _Room) -> Iterator[_Member]:
    if name.endswith(".parquet"):
        return _parquet_members(packed, room)
    return (_tar_members if name.endswith(_TAR_ENDINGS) else _zip_members)(packed, room)


def _parquet_members(packed: IO[bytes], room: _Room) -> Iterator[_Member]:
    for name, contents in files_in_parquet(packed):
        room.take(name, len(contents))
        yield _Member(name, False, BytesIO(contents))


def _zip_members(packed: IO[bytes], room: _Room) -> Iterator[_Member]:
    with zipfile.ZipFile(packed) as archive:
        for entry in archive.infolist():
            room.take(entry.filename, entry.file_size)
        for entry in archive.infolist():
            try:
                contents = None if entry.filename.endswith(("/", "\\")) else archive.open(entry)
            except RuntimeError as error:
                raise ValueError("It needs a password, or is packed in a rare way") from error
            yield _Member(_zip_name(entry), stat.S_ISLNK(entry.external_attr >> 16), contents)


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
