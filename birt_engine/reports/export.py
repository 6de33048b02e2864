"""One run's whole history, as files that other tools read. Tasks and steps count from 1."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from birt_engine.reports.records import csv_text
from birt_engine.reports.timeline import Timeline, read_timeline
from birt_engine.runs.folder import Run
from birt_engine.runs.summary import RunSummary

Record = dict[str, Any]


def export_files(run: Run, formats: Collection[str]) -> dict[str, bytes]:
    """Files by name, as far as the run has come."""
    summary, timeline = run.summary(), read_timeline(run)
    tables = _tables(summary, timeline)
    files = {}
    if "csv" in formats:
        files = {
            f"{name}.csv": csv_text(records).encode() for name, records in tables.items() if records
        }
    if "json" in formats:
        everything = {"summary": summary.model_dump(mode="json")} | tables
        files["history.json"] = json.dumps(everything, allow_nan=False).encode()
    if "tensorboard" in formats:
        from birt_engine.reports.tensorboard_events import event_file

        # A fixed name, so that exporting again replaces the curves instead of doubling them.
        files["tensorboard/events.out.tfevents.birt"] = event_file(summary, timeline)
    return files


def _tables(summary: RunSummary, timeline: Timeline) -> dict[str, Sequence[Record]]:
    return {
        "steps": list(_steps(timeline)),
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
    }


def _steps(timeline: Timeline) -> Iterator[Record]:
    for step in timeline.steps:
        yield (
            {"step": step.number, "task": step.task, "phase": step.phase, "epoch": step.epoch}
            | {f"loss_{term}": loss for term, loss in step.losses.items()}
            | {f"fired_{gate}": int(fired) for gate, fired in step.fired.items()}
        )
