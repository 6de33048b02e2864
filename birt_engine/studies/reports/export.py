"""One run's whole history, as files that other tools read. Tasks and steps count from 1."""

import csv
import io
from collections.abc import Collection, Mapping, Sequence
from itertools import repeat
from typing import Any

from pydantic_core import to_json

from birt_engine.common.errors import InputError
from birt_engine.runs import events as ev
from birt_engine.runs.folder import Run
from birt_engine.runs.history import RunHistory
from birt_engine.runs.summary import RunSummary
from birt_engine.runs.trackers.base import is_installed
from birt_engine.runs.trackers.points import points_of
from birt_engine.studies.reports.records import csv_text

Record = dict[str, Any]


def has_tensorboard() -> bool:
    return is_installed("tensorboard")


def export_files(run: Run, formats: Collection[str]) -> dict[str, bytes]:
    """Files by name, as far as the run has come."""
    summary, history = run.summary(), run.history()
    steps = [_columns(step, e) for step, e in history.timeline if isinstance(e, ev.Stepped)]
    tables = _tables(summary, history)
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
        files["tensorboard/events.out.tfevents.birt"] = event_file(summary, points_of(history))
    return files


def _tables(summary: RunSummary, history: RunHistory) -> dict[str, list[Record]]:
    tables: dict[str, list[Record]] = {"metrics": [], "matrix": []}
    tables["buffer"] = [
        {"task": task, "class": name, "exemplars": summary.buffer[name]}
        for task, names in enumerate(summary.tasks, 1)
        for name in names
        if name in summary.buffer
    ]
    tables |= {"anytime": [], "method_metrics": []}
    for step, event in history.timeline:
        match event:
            case ev.Evaluated():
                metrics = history.metrics_at(event)
                by_task = metrics.accuracy_matrix[-1]
                place: Record = {"after_task": len(by_task), "step": step}
                place |= {"model": event.model, "finetuned": event.finetuned}
                tables["metrics"].append(place | metrics.figures)
                for task, accuracy in enumerate(by_task, 1):
                    tables["matrix"].append(place | {"task": task, "accuracy": accuracy})
            case ev.Scored():
                place = {"step": step, "task": event.task + 1}
                tables["anytime"].append(place | {"accuracy": event.accuracy})
            case ev.Measured():
                place = {"step": step, "task": event.task + 1}
                for name, value in event.values.items():
                    tables["method_metrics"].append(place | {"name": name, "value": value})
    return tables


def _columns(steps_before: int, event: ev.Stepped) -> dict[str, Sequence[Any]]:
    """As columns, since a run may have very many steps."""
    count = len(event.losses["total"])
    steps = range(event.first_step, event.first_step + count)  # within its task and phase
    fired = {gate: set(at) for gate, at in event.fired.items()}
    return {
        "step": range(steps_before + 1, steps_before + count + 1),
        "task": [event.task + 1] * count,
        "phase": [event.phase] * count,
        "epoch": [step // event.steps_per_epoch + 1 for step in steps],
        **{f"loss_{term.replace(' ', '_')}": losses for term, losses in event.losses.items()},
        **{f"fired_{gate}": [int(step in at) for step in steps] for gate, at in fired.items()},
    }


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
