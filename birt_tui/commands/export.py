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
    photo_features: Annotated[
        bool,
        typer.Option(
            "--photo-features",
            help="Let the ONNX file hold a vector for each training photo, so that its `unknown` "
            "is exactly that of `predict`.",
        ),
    ] = False,
) -> None:
    """Write a run's losses, metrics and memory as CSV, JSON and TensorBoard event files.

    With --format onnx, write its model.
    """
    opened = finished_run(run)
    chosen = set(formats or set(ExportFormat) - {ExportFormat.ONNX})
    if not formats and not reports.has_tensorboard():
        chosen.remove(ExportFormat.TENSORBOARD)
        tell("For TensorBoard's event files too, run pip install tensorboard.")
    folder = out or Path(f"{common.slug(opened.id)}-export")
    if ExportFormat.ONNX in chosen:
        written = birt_engine.export_onnx(opened, folder, photo_features=photo_features)
        show_text(printable(str(written)) + "\n")
    if (status := opened.summary().status) != "finished":
        tell(f"Warning: run {opened.id} is {status}, so the export ends early.")
    files = reports.export_files(opened, chosen)
    common.write_files(folder, files)
    for name in files:
        show_text(printable(str(folder / name)) + "\n")
