"""`birt-tui runs export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import birt_engine
from birt_engine import common
from birt_engine.common import printable
from birt_engine.studies import reports
from birt_tui.commands.options import RunArgument, finished_run
from birt_tui.console.output import show_text, tell


class ExportFormat(StrEnum):
    CSV = "csv"
    JSON = "json"
    TENSORBOARD = "tensorboard"
    ONNX = "onnx"


def export(
    run: RunArgument,
    formats: Annotated[
        list[ExportFormat] | None,
        typer.Option("--format", case_sensitive=False, help="Only this format. May be repeated."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where to write. [default: ./ID-export]")
    ] = None,
) -> None:
    """Write a run's losses, metrics and buffer as CSV, JSON and TensorBoard event files.

    With --format onnx, write its model.
    """
    opened = finished_run(run)
    chosen = set(formats or set(ExportFormat) - {ExportFormat.ONNX})
    if not formats and not reports.has_tensorboard():
        chosen.remove(ExportFormat.TENSORBOARD)
        tell("For TensorBoard's event files too, run pip install tensorboard.")
    folder = out or Path(f"{common.slug(opened.id)}-export")
    if ExportFormat.ONNX in chosen:
        show_text(printable(str(birt_engine.export_onnx(opened, folder))) + "\n")
    if (status := opened.summary().status) != "finished":
        tell(f"Warning: run {opened.id} is {status}, so the export ends early.")
    files = reports.export_files(opened, chosen)
    reports.write_files(folder, files)
    for name in files:
        show_text(printable(str(folder / name)) + "\n")
