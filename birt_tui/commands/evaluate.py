"""`birt-tui evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

import birt_engine
from birt_engine.common import write_files
from birt_engine.studies import reports
from birt_tui.commands.options import (
    DeviceOption,
    JsonOption,
    RunArgument,
    SetOption,
    finished_run,
    read_overrides,
)
from birt_tui.console.output import show, show_json, tell


def evaluate(
    run: RunArgument,
    path: Annotated[
        Path | None,
        typer.Argument(
            help="Labelled images: their test split, or all. [default: the run's held-out images]"
        ),
    ] = None,
    corruptions: Annotated[
        bool, typer.Option("--corruptions", help="Also under blur, noise, JPEG and lighting.")
    ] = False,
    assignments: SetOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also write report.html, JSON and CSV.")
    ] = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure a finished run's accuracy, by class too, its confusions and its calibration."""
    from birt_tui.console.activity import showing_activity
    from birt_tui.console.assessment import assessment_report

    opened, overrides = finished_run(run), read_overrides(assignments)
    with showing_activity() as progress:
        assessment = birt_engine.evaluate(
            opened,
            path,
            corruptions=corruptions,
            overrides=overrides,
            device=device,
            progress=progress,
        )
    if as_json:
        show_json(assessment.figures())
    else:
        show(*assessment_report(assessment))
    if out:
        write_files(out, files := reports.evaluation_files(assessment, opened))
        tell(f"Wrote to {out}: {', '.join(files)}")
