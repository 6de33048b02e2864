"""A cache of rows of equal size: decoded pixels, or a frozen g's outputs.

It is a folder with a file of rows, and an SQLite index that says which image is where. Each entry
holds its row's checksum and its own, so no write waits for the disk: whatever a kill or a power cut
leaves is found when it is read, and made again. The folder's name ends with a row's shape.
"""

import math
import os
import shutil
import sqlite3
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from xxhash import xxh3_64_digest as checksum

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.common.text import format_bytes
from birt_engine.data.builtin.source import Indices
from birt_engine.data.cache.folders import delete_if_unused, make_room
from birt_engine.data.cache.lock import InUse, cache_lock, count_users

_NUMBER_TYPES: dict[str, DTypeLike] = {"decoded": "u1", "encoded": "<f2"}  # by the kind of cache
_SCHEMA = """
    PRAGMA synchronous = OFF;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS entries (
        key BLOB UNIQUE, content BLOB, digest BLOB, facts BLOB,
        place INTEGER PRIMARY KEY, row_checksum BLOB, checksum BLOB
    );
"""
_KEYS_AT_ONCE = 900


class Entry(NamedTuple):
    key: bytes
    content: bytes  # a digest of the image file's bytes
    digest: bytes  # of its pixels
    facts: bytes = b""  # whatever else the cache's user keeps about it
    place: int = -1
    row_checksum: bytes = b""

    def checksum(self) -> bytes:
        key, content, digest, facts, place, row_checksum = self
        return checksum(b"".join((key, content, digest, facts, b"%d" % place, row_checksum)))


def folder_name(key: str, shape: tuple[int, ...]) -> str:
    return f"{key}-{'x'.join(map(str, shape))}"


def _row_shape(folder: Path) -> tuple[int, ...]:
    return tuple(map(int, folder.name.partition("-")[2].split("x")))


def _query(folder: Path, statement: str, *rows: Sequence[object]) -> list[Any]:
    """Once for each row of values. Call it under the cache's lock, which stands in for SQLite's.

    Those do not work on all network drives. A damaged index is replaced by an empty one.
    """
    path = folder / "index"

    def attempt() -> list[Any]:
        with closing(sqlite3.connect(f"{path.as_uri()}?nolock=1", uri=True)) as index, index:
            index.executescript(_SCHEMA)
            return [found for row in rows or [()] for found in index.execute(statement, row)]

    try:
        return attempt()
    except (sqlite3.Error, UnicodeError) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN):
            raise OSError(str(error)) from error
    path.unlink()
    return attempt()


def _sound(records: Sequence[Any]) -> Iterator[Entry]:
    for *fields, stated in records:
        with suppress(TypeError):  # damage can change a value's type
            if (entry := Entry(*fields)).checksum() == stated:
                yield entry


class RowCache:
    """One run's use of a cache, indexed like an array. Rows that were read do not stay in RAM."""

    def __init__(
        self, folder: Path, kind: str, make_again: Callable[[list[Entry]], NDArray[Any]]
    ) -> None:
        """`make_again` gives the rows of some entries from their sources."""
        self.folder, self._kind, self._make_again = folder, kind, make_again
        self.entries: dict[bytes, Entry] = {}  # by key, of those that were asked for
        self._by_place: dict[int, Entry] = {}
        self._places_known = 0  # which are never given out again, even if the file is cut short
        self._row_shape, self._type = _row_shape(folder), np.dtype(_NUMBER_TYPES[kind])
        self._row_bytes = math.prod(self._row_shape) * self._type.itemsize
        self._reading = threading.Lock()
        with cache_lock(folder):
            self._in_use = InUse(folder)
            (folder / "rows").touch()
            self._rows = (folder / "rows").open("rb", buffering=0)
        weakref.finalize(self, self._rows.close)

    @property
    def shape(self) -> tuple[int, ...]:
        return os.fstat(self._rows.fileno()).st_size // self._row_bytes, *self._row_shape

    @contextmanager
    def filling(
        self, keys: Collection[bytes], progress: Progress, most_rows: float = math.inf
    ) -> Iterator[list[bytes]]:
        """Gives the keys to add. Runs that want the same keys take turns, so only the first works.

        Runs that want other keys seldom wait, as they share one of 256 locks. A cache that would
        pass `most_rows` is mostly of files that have changed or gone, and starts over.
        """
        if not (missing := self._look_up(keys)):
            yield []
            return
        with cache_lock(self.folder / f"filling-{sum(key[0] for key in keys) % 256}", progress):
            with cache_lock(self.folder):
                if count_users(self.folder) == 1:
                    if self.shape[0] + len(missing) > most_rows:
                        _query(self.folder, "DELETE FROM entries")
                        self.entries, self._places_known, missing = {}, 0, list(keys)
                    ((last,),) = _query(self.folder, "SELECT coalesce(max(place), -1) FROM entries")
                    end = min(max(last + 1, self._places_known), self.shape[0])
                    os.truncate(self.folder / "rows", end * self._row_bytes)  # what a kill left
            missing = self._look_up(missing)
            self._reserve(len(missing) * self._row_bytes)
            yield missing

    def _look_up(self, keys: Collection[bytes]) -> list[bytes]:
        """Gives the keys that the cache lacks."""
        padded = [*keys, *[None] * (-len(keys) % _KEYS_AT_ONCE)]
        batches = [padded[n : n + _KEYS_AT_ONCE] for n in range(0, len(keys), _KEYS_AT_ONCE)]
        statement = f"SELECT * FROM entries WHERE key IN ({','.join('?' * _KEYS_AT_ONCE)})"
        with cache_lock(self.folder):
            found, held = _query(self.folder, statement, *batches) if keys else [], self.shape[0]
        self._remember([entry for entry in _sound(found) if entry.place < held])
        return [key for key in keys if key not in self.entries]

    def _remember(self, entries: Sequence[Entry]) -> None:
        self.entries.update((entry.key, entry) for entry in entries)
        self._by_place.update((entry.place, entry) for entry in entries)
        self._places_known = max([self._places_known, *(entry.place + 1 for entry in entries)])

    def _reserve(self, needed: int) -> None:
        make_room(needed)
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise InputError(
                f"The {self._kind} images do not fit on the disk",
                f"They take {format_bytes(needed)}, and {self.folder} has {format_bytes(free)} "
                "free. Run `birt-tui cache clear`, lower data.image_size, or set BIRT_TUI_HOME "
                "to a folder on a larger disk.",
            )

    def append(self, entries: Sequence[Entry], rows: NDArray[Any]) -> None:
        with cache_lock(self.folder):
            first = max(self.shape[0], self._places_known)
            self._write([e._replace(place=place) for place, e in enumerate(entries, first)], rows)

    def _write(self, entries: Sequence[Entry], rows: NDArray[Any]) -> None:
        rows, written = np.ascontiguousarray(rows, self._type), []
        with (self.folder / "rows").open("r+b") as file:
            for entry, row in zip(entries, rows, strict=True):
                file.seek(entry.place * self._row_bytes)
                file.write(row.data)
                written.append(entry._replace(row_checksum=checksum(row.data)))
        records = [(*entry, entry.checksum()) for entry in written]
        _query(self.folder, "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", *records)
        self._remember(written)

    def __getitem__(self, places: Indices) -> NDArray[Any]:
        entries = [self._by_place[place] for place in np.ravel(places).tolist()]
        rows = np.zeros((len(entries), *self._row_shape), self._type)
        with self._reading:
            if damaged := [n for n, e in enumerate(entries) if not self._read(e, rows[n])]:
                rows[damaged] = self._repair([entries[n] for n in damaged])
        return rows.reshape(np.shape(places) + rows.shape[1:])

    def _read(self, entry: Entry, row: NDArray[Any]) -> bool:
        """Fills `row`, and says whether it is sound."""
        self._rows.seek(entry.place * self._row_bytes)
        self._rows.readinto(row.data)
        return checksum(row.data) == entry.row_checksum

    def _repair(self, entries: list[Entry]) -> NDArray[Any]:
        rows = self._make_again(entries)
        with cache_lock(self.folder):
            statement = "SELECT * FROM entries WHERE place = ?"
            listed = set(_sound(_query(self.folder, statement, *([e.place] for e in entries))))
            # An image that was erased must stay erased.
            if kept := [n for n, entry in enumerate(entries) if entry in listed]:
                self._write([entries[n] for n in kept], rows[kept])
        return rows


def entries_in(folder: Path) -> list[Entry]:
    with cache_lock(folder):
        return list(_sound(_query(folder, "SELECT * FROM entries"))) if folder.is_dir() else []


def erase(folder: Path, kind: str, is_erased: Callable[[Entry], bool]) -> None:
    """Zeroes the rows of these entries, and every row of which the index cannot say what it is."""
    if all(map(is_erased, entries_in(folder))) and delete_if_unused(folder):
        return
    with cache_lock(folder), suppress(FileNotFoundError), (folder / "rows").open("r+b") as file:
        records = _query(folder, "SELECT * FROM entries")
        kept = {entry.place for entry in _sound(records) if not is_erased(entry)}
        size = math.prod(_row_shape(folder)) * np.dtype(_NUMBER_TYPES[kind]).itemsize
        for place in range(math.ceil(os.fstat(file.fileno()).st_size / size)):
            if place not in kept:
                file.seek(place * size)
                file.write(bytes(size))
        if gone := [[place] for *_, place, _, _ in records if place not in kept]:
            _query(folder, "DELETE FROM entries WHERE place = ?", *gone)
            _query(folder, "VACUUM")  # or a page that was once split could keep a copy
