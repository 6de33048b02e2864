"""TensorBoard: event files, for a run that trains and for an exported one."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from birt_engine.common.text import slug
from birt_engine.runs.summary import RunRecord, RunSummary
from birt_engine.runs.trackers.base import Tracker
from birt_engine.runs.trackers.points import Point

_WORTH_COLUMNS = 20  # rows


class TensorboardTracker(Tracker):
    def __init__(self, run: RunRecord, folder: Path, id: str | None) -> None:
        self.id = id or "/".join(map(slug, filter(None, [run.sweep, f"{run.id} {run.name}"])))
        # A new file each time, as a process that was killed may have left half an event.
        self._path = folder / self.id / f"events.out.tfevents.{time.time_ns()}.birt"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_bytes(event_file(run, []))

    def log(self, points: Sequence[Point], sent: int) -> None:
        with self._path.open("ab") as file:
            file.write(_framed(list(_events(points))))

    def close(self, summary: RunSummary) -> None:
        """The file is complete after every `log`."""


def event_file(run: RunRecord, points: Iterable[Point]) -> bytes:
    from tensorboard.compat.proto.event_pb2 import Event

    header = Event(wall_time=run.created.timestamp(), file_version="brain.Event:2")
    return _framed([header.SerializeToString(), *_events(points)])


def _events(points: Iterable[Point]) -> Iterator[bytes]:
    """One message serves all the consecutive points that have the same tags."""
    from tensorboard.compat.proto.event_pb2 import Event

    tags = None
    for point in points:
        if point.tags is not tags:
            tags, event = point.tags, Event()
            slots = [event.summary.value.add(tag=tag) for tag in tags]
        event.step, event.wall_time = point.step, point.time
        for slot, value in zip(slots, point.values, strict=True):
            slot.simple_value = value
        yield event.SerializeToString()


def _framed(events: Sequence[bytes]) -> bytes:
    """Each event's length and contents, both followed by a checksum.

    TensorBoard's own writer sums byte by byte in Python. Here all events of a length go together.
    """
    by_length = defaultdict(list)
    for event in events:
        by_length[len(event)].append(event)
    records = {}
    for length, alike in by_length.items():
        contents = np.frombuffer(b"".join(alike), np.uint8).reshape(-1, length)
        heading = _with_checksums(np.array([[length]], "<u8").view(np.uint8))
        records[length] = iter(
            np.hstack([heading.repeat(len(alike), 0), _with_checksums(contents)])
        )
    return b"".join([next(records[len(event)]).tobytes() for event in events])


def _with_checksums(rows: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Each row, and then its CRC-32C, masked as the TFRecord format asks."""
    from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import CRC_TABLE, masked_crc32c

    if len(rows) < _WORTH_COLUMNS:
        masked = np.array([masked_crc32c(row.tobytes()) for row in rows])
    else:
        table, crc = np.array(CRC_TABLE, np.uint32), np.full(len(rows), 0xFFFFFFFF, np.uint32)
        for column in rows.T.copy():
            crc = table.take(crc.astype(np.uint8) ^ column) ^ (crc >> 8)
        masked = (~crc >> 15 | ~crc << 17) + 0xA282EAD8
    return np.hstack([rows, masked.astype("<u4")[:, None].view(np.uint8)])
