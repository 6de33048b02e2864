"""One run's use of a decoded or an encoded cache: adding rows, and reading them checked.

A row is checked when it is first read, so a run pays nothing for the rows that it never reads.
"""

import os
import shutil
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest as checksum

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.common.text import format_bytes
from birt_engine.data.builtin.source import Indices
from birt_engine.data.cache.folders import make_room
from birt_engine.data.cache.lock import InUse, cache_lock, count_users
from birt_engine.data.cache.row_files import Layout, Records, RowFiles

MakeAgain = Callable[[Records], NDArray[Any]]  # the rows of these records, from their sources
_SETTLED_SECONDS = 2.0  # two writes closer than this may leave a file with the same time


class RowCache:
    """Indexed like an array. Rows that were read do not stay in this process's memory."""

    def __init__(self, folder: Path, layout: Layout, make_again: MakeAgain) -> None:
        self.folder, self._files, self._make_again = folder, RowFiles(folder, layout), make_again
        self._reading = threading.Lock()
        self._checked: set[int] = set()
        self._checked_at = 0  # the file's time of change when those rows were checked
        with cache_lock(folder):
            self._in_use = InUse(folder)
            self._load()
            self._rows = self._files.rows_path.open("rb", buffering=0)
        weakref.finalize(self, self._rows.close)

    def _load(self) -> None:
        """Under the lock. It cuts off the damaged records at the end, and any half-written row."""
        records = self._files.read_index()
        sound = records["checksum"].nonzero()[0]
        count = sound[-1] + 1 if len(sound) else 0
        self._files.cut(count)
        self._index = bytearray(records[:count].tobytes())
        keys = records[self._files.layout.key][sound].tolist()
        self.places: dict[bytes, int] = dict(zip(keys, sound.tolist(), strict=True))

    @property
    def records(self) -> Records:
        """One for each row."""
        return np.frombuffer(self._index, self._files.layout.record)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.records), *self._files.row_shape

    def start_over(self) -> None:
        """Empties the cache, unless another run is using it."""
        with cache_lock(self.folder):
            if count_users(self.folder) == 1:
                self._files.cut(0)
                self._load()

    @contextmanager
    def filling(self, keys: Collection[bytes], progress: Progress) -> Iterator[list[bytes]]:
        """Gives the keys to add. Runs that want the same keys take turns, so only the first works.

        Runs that want other keys seldom wait, as they share one of 256 locks.
        """
        if all(key in self.places for key in keys):
            yield []
            return
        turn = sum(key[0] for key in keys) % 256
        with cache_lock(self.folder / f"filling-{turn}", progress):
            with cache_lock(self.folder):
                self._load()
            missing = [key for key in keys if key not in self.places]
            self._reserve(len(missing) * self._files.row_bytes)
            yield missing

    def _reserve(self, needed: int) -> None:
        make_room(needed)
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise InputError(
                f"The {self._files.layout.name} images do not fit on the disk",
                f"They take {format_bytes(needed)}, and {self.folder} has {format_bytes(free)} "
                "free. Run `birt-tui cache clear`, lower data.image_size, or set BIRT_TUI_HOME "
                "to a folder on a larger disk.",
            )

    def append(self, records: Records, rows: NDArray[Any]) -> None:
        with cache_lock(self.folder):
            first = max(self._files.next_place(), len(self.records))
            self._files.write(first, records, rows)
        others = bytes(first * records.itemsize - len(self._index))  # added by other runs
        self._index += others + records.tobytes()
        keys = records[self._files.layout.key].tolist()
        self.places |= {key: place for place, key in enumerate(keys, first)}

    def __getitem__(self, places: Indices) -> NDArray[Any]:
        wanted: list[int] = np.ravel(places).tolist()
        rows = np.empty((len(wanted), *self._files.row_shape), self._files.layout.number)
        with self._reading:
            if damaged := self._read(wanted, rows):
                rows[damaged] = self._repair([wanted[n] for n in damaged])
        return rows.reshape(np.shape(places) + rows.shape[1:])

    def _read(self, places: list[int], rows: NDArray[Any]) -> list[int]:
        """Fills `rows`, and says which of them are damaged."""
        size, cut_short = self._files.row_bytes, set()
        for n, place in enumerate(places):
            self._rows.seek(place * size)
            if self._rows.readinto(rows[n].data) != size:
                cut_short.add(n)
        changed = os.fstat(self._rows.fileno()).st_mtime_ns
        if changed != self._checked_at or abs(time.time() - changed / 1e9) < _SETTLED_SECONDS:
            self._checked, self._checked_at = set(), changed
        expected = self.records["row_checksum"][places].tolist()
        damaged = [
            n
            for n, place in enumerate(places)
            if n in cut_short
            or (place not in self._checked and checksum(rows[n].data) != expected[n])
        ]
        self._checked.update(places)
        self._checked.difference_update(places[n] for n in damaged)
        return damaged

    def _repair(self, places: list[int]) -> NDArray[Any]:
        rows = self._make_again(self.records[places])
        with cache_lock(self.folder):
            for n, place in enumerate(places):
                record = self.records[place : place + 1]
                if self._files.holds(place, record):  # an image that was erased must stay erased
                    self._files.write(place, record, rows[n : n + 1])
        return rows
