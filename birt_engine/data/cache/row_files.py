"""How the decoded and the encoded caches lie on the disk.

A cache is a folder with two files: one of rows of equal size, and an index with a record for each.
A record holds its row's checksum and its own, so no write needs to wait for the disk: whatever a
kill or a power cut leaves is found when it is read. The folder's name ends with a row's shape.
"""

import math
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest as checksum

from birt_engine.data.cache.lock import cache_lock
from birt_engine.data.images import near_duplicates

Records = NDArray[Any]
_IMAGE = [
    ("content", "V16"),  # a digest of the file's bytes
    ("digest", "V16"),  # of its pixels
]
_PICTURE = [
    ("file", "V16"),  # a digest of its path, size and times
    ("miniature", "u1", near_duplicates.SIDE**2),
    ("is_blank", "?"),
    ("was_cut_short", "?"),
    ("peak", "<u4"),
]
_CHECKSUMS = [("row_checksum", "<u8"), ("checksum", "<u8")]  # the last is 0 in an empty record


class Layout(NamedTuple):
    name: str
    rows_file: str
    number: np.dtype[Any]  # of a row
    record: np.dtype[Any]
    key: str  # the field by which a row is looked up


DECODED = Layout(
    "decoded", "pixels", np.dtype("u1"), np.dtype(_IMAGE + _PICTURE + _CHECKSUMS), "file"
)
ENCODED = Layout("encoded", "rows", np.dtype("<f2"), np.dtype(_IMAGE + _CHECKSUMS), "digest")


def folder_name(key: str, shape: tuple[int, ...]) -> str:
    return f"{key}-{'x'.join(map(str, shape))}"


class RowFiles:
    """Only the holder of the cache's lock may call `write` and `cut`."""

    def __init__(self, folder: Path, layout: Layout) -> None:
        self.folder, self.layout = folder, layout
        self.rows_path, self.index_path = folder / layout.rows_file, folder / "index"
        self.row_shape = tuple(map(int, folder.name.partition("-")[2].split("x")))
        self.row_bytes = math.prod(self.row_shape) * layout.number.itemsize

    def read_index(self) -> Records:
        """A damaged record comes back empty, and so does one whose row has been cut off."""
        try:
            index, rows = (
                self.index_path.read_bytes(),
                self.rows_path.stat().st_size // self.row_bytes,
            )
        except FileNotFoundError:
            index, rows = b"", 0
        count = min(len(index) // self.layout.record.itemsize, rows)
        records = np.frombuffer(index, self.layout.record, count).copy()
        records[records["checksum"] != _checksums(records, 0)] = np.zeros(1, records.dtype)
        return records

    def next_place(self) -> int:
        with suppress(FileNotFoundError):
            return self.index_path.stat().st_size // self.layout.record.itemsize
        return 0

    def holds(self, place: int, record: Records) -> bool:
        with suppress(FileNotFoundError), self.index_path.open("rb") as index:
            index.seek(place * record.itemsize)
            return index.read(record.itemsize) == record.tobytes()
        return False

    def write(self, place: int, records: Records, rows: NDArray[Any]) -> None:
        """Fills in the records' checksums."""
        rows = np.ascontiguousarray(rows, self.layout.number)
        records["row_checksum"] = np.array([checksum(row.data) for row in rows], np.uint64)
        records["checksum"] = _checksums(records, place)
        with _open_at(self.rows_path, place * self.row_bytes) as file:
            file.write(rows.data)
        with _open_at(self.index_path, place * records.itemsize) as file:
            file.write(records.tobytes())

    def cut(self, count: int) -> None:
        """Keeps the first `count` rows."""
        sizes = {self.index_path: self.layout.record.itemsize, self.rows_path: self.row_bytes}
        for path, size in sizes.items():
            with _open_at(path, count * size) as file:
                if os.fstat(file.fileno()).st_size != count * size:
                    file.truncate()

    def erase(self, contents: Collection[bytes], digests: Collection[bytes]) -> None:
        """Zeroes these images, and every row whose record no longer says what it holds."""
        with cache_lock(self.folder), suppress(FileNotFoundError):  # it was deleted meanwhile
            records = self.read_index()
            self.cut(len(records))
            known = records[["content", "digest", "checksum"]].tolist()
            places = [
                place
                for place, (content, digest, is_sound) in enumerate(known)
                if content in contents or digest in digests or not is_sound
            ]
            for path, size in (self.rows_path, self.row_bytes), (self.index_path, records.itemsize):
                with _open_at(path, 0) as file:
                    for place in places:
                        file.seek(place * size)
                        file.write(bytes(size))


def _checksums(records: Records, first_place: int) -> NDArray[np.uint64]:
    """A record's place is the seed, so that a record in another's place counts as damaged."""
    raw, size = records.tobytes(), records.itemsize
    found = [
        checksum(raw[n * size : (n + 1) * size - 8], first_place + n) for n in range(len(records))
    ]
    return np.array(found, np.uint64)


def _open_at(path: Path, offset: int) -> BinaryIO:
    if not path.exists():
        path.touch()
    file = path.open("r+b")
    file.seek(offset)
    return file
