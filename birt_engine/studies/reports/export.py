"""One run's whole history, as files that other tools read. Tasks and steps count from 1."""

import csv
import io
from collections.abc import Collection, Mapping, Sequence
from itertools import repeat
from typing import Any

from pydantic_core import to_json

from birt_engine.common.errors import InputError
from birt_engine.runs.folder import Run
from birt_engine.runs.summary import RunSummary
from birt_engine.runs.timeline import Stretch, Timeline, read_timeline
from birt_engine.runs.trackers.base import is_installed
from birt_engine.runs.trackers.points import points_of
from birt_engine.studies.reports.records import csv_text

Record = dict[str, Any]


def has_tensorboard() -> bool:
    return is_installed("tensorboard")


def export_files(run: Run, formats: Collection[str]) -> dict[str, bytes]:
    """Files by name, as far as the run has come."""
    summary, timeline = run.summary(), read_timeline(run)
    steps, tables = list(map(_columns, timeline.stretches)), _tables(summary, timeline)
    files = {}
    if "csv" in formats:
        files = {"steps.csv": _steps_csv(steps).encode()} if steps else {}
        files |= {f"{name}.csv": csv_text(rows).encode() for name, rows in tables.items() if rows}
    if "json" in formats:
        records = [record for columns in steps for record in _records(columns)]
        everything = {"summary": summary.model_dump(mode="json"), "steps": records} | tables
        files["history.json"] = to_json(everything, ensure_ascii=True, inf_nan_mode="null")
    if "tensorboard" in formats:
        if not has_tensorboard():
            raise InputError("TensorBoard is not installed", "Run pip install tensorboard.")
        from birt_engine.runs.trackers.tensorboard import event_file

        # A fixed name, so that exporting again replaces the curves instead of doubling them.
        files["tensorboard/events.out.tfevents.birt"] = event_file(summary, points_of(timeline))
    return files


def _tables(summary: RunSummary, timeline: Timeline) -> dict[str, Sequence[Record]]:
    return {
        "metrics": [each.place | each.figures for each in timeline.evaluations],
        "matrix": [
            each.place | {"task": task, "accuracy": accuracy}
            for each in timeline.evaluations
            for task, accuracy in enumerate(each.by_task, 1)
        ],
        "buffer": [
            {"task": task, "class": name, "exemplars": summary.buffer[name]}
            for task, names in enumerate(summary.tasks, 1)
            for name in names
            if name in summary.buffer
        ],
        "anytime": [
            {"step": each.step, "task": each.task, **each.values}
            for each in timeline.readings
            if each.group == "anytime"
        ],
        "method_metrics": [
            {"step": each.step, "task": each.task, "name": name, "value": value}
            for each in timeline.readings
            if each.group == "metrics"
            for name, value in each.values.items()
        ],
    }


def _columns(stretch: Stretch) -> dict[str, Sequence[Any]]:
    count = len(stretch.numbers)
    return (
        {"step": stretch.numbers, "task": [stretch.task] * count, "phase": [stretch.phase] * count}
        | {"epoch": stretch.epochs}
        | {f"loss_{term}": losses for term, losses in stretch.losses.items()}
        | {f"fired_{gate}": fired for gate, fired in stretch.fired.items()}
    )


def _steps_csv(stretches: Sequence[Mapping[str, Sequence[Any]]]) -> str:
    """Only the headings can hold a plug-in's text, so the cells need no guarding one by one."""
    names = dict.fromkeys(name for columns in stretches for name in columns)
    text = io.StringIO()
    text.write(csv_text([names]).partition("\n")[0] + "\n")
    for columns in stretches:
        rows = zip(*(columns.get(name, repeat("")) for name in names), strict=False)
        csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _records(columns: Mapping[str, Sequence[Any]]) -> list[Record]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
