"""A run as a TensorBoard event file."""

import heapq
import io
from collections.abc import Iterator, Mapping
from importlib.util import find_spec

from birt_engine.errors import InputError
from birt_engine.reports.timeline import Timeline
from birt_engine.runs.summary import RunSummary

Scalars = tuple[int, float, Mapping[str, float | None]]  # step, time, and values by tag


def has_tensorboard() -> bool:
    return find_spec("tensorboard") is not None


def event_file(summary: RunSummary, timeline: Timeline) -> bytes:
    if not has_tensorboard():
        raise InputError("TensorBoard is not installed", "Run pip install tensorboard.")
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    contents = io.BytesIO()
    writer = RecordWriter(contents)
    header = Event(wall_time=summary.created.timestamp(), file_version="brain.Event:2")
    writer.write(header.SerializeToString())
    for step, time, scalars in heapq.merge(
        _losses(timeline), _figures(timeline), key=lambda s: s[0]
    ):
        values = [Summary.Value(tag=t, simple_value=v) for t, v in scalars.items() if v is not None]
        event = Event(wall_time=time, step=step, summary=Summary(value=values))
        writer.write(event.SerializeToString())
    return contents.getvalue()


def _losses(timeline: Timeline) -> Iterator[Scalars]:
    for step in timeline.steps:
        tags = {f"{step.phase}/loss_{term}": loss for term, loss in step.losses.items()}
        yield step.number, step.time, tags


def _figures(timeline: Timeline) -> Iterator[Scalars]:
    for each in timeline.evaluations:
        tasks = {f"task_{task}": accuracy for task, accuracy in enumerate(each.by_task, 1)}
        figures = each.figures | tasks
        yield each.step, each.time, {f"{each.variant.key}/{k}": v for k, v in figures.items()}
