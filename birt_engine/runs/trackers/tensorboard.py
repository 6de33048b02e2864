"""TensorBoard: event files, for a run that trains and for an exported one."""

import io
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from birt_engine.common.text import slug
from birt_engine.runs.summary import RunRecord, RunSummary
from birt_engine.runs.trackers.base import Tracker
from birt_engine.runs.trackers.points import Point


class TensorboardTracker(Tracker):
    def __init__(self, run: RunRecord, folder: Path, id: str | None) -> None:
        self.id = id or "/".join(map(slug, filter(None, [run.sweep, f"{run.id} {run.name}"])))
        # A new file each time, as a process that was killed may have left half an event.
        self._path = folder / self.id / f"events.out.tfevents.{time.time_ns()}.birt"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_bytes(event_file(run, []))

    def log(self, points: Sequence[Point], sent: int) -> None:
        with self._path.open("ab") as file:
            file.write(_framed(_events(points)))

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


def _framed(events: Iterable[bytes]) -> bytes:
    from tensorboard.summary.writer.record_writer import RecordWriter

    writer = RecordWriter(records := io.BytesIO())
    for event in events:
        writer.write(event)
    return records.getvalue()
