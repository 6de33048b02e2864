"""`birt-tui sort` and `birt-tui review`: what to do with a folder of unlabelled photos."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

import birt_engine
from birt_engine import InputError, inference, models
from birt_engine.common import counted
from birt_engine.studies import reports
from birt_tui.commands.options import (
    CsvOption,
    DeviceOption,
    JsonOption,
    ModelArgument,
    SetOption,
    finished_run,
    read_overrides,
    refuse_two_formats,
    require_terminal,
)
from birt_tui.commands.predict import listing_unreadable
from birt_tui.console.output import show, show_json, show_text, tell

_MOST_ROWS = 30
_FOLDER_HELP = "A folder or an archive of photos without labels."


def sort(
    model: ModelArgument,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help=_FOLDER_HELP)],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Copy them by class into this new or empty folder."),
    ] = None,
    assignments: SetOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Answer for every photo of a folder, the most worth labelling first."""
    from birt_tui.console.activity import showing_activity

    refuse_two_formats(as_json, as_csv)
    run, overrides = finished_run(model), read_overrides(assignments)
    with listing_unreadable() as note:
        with showing_activity() as progress:
            photos = birt_engine.sort(
                run,
                folder,
                out=out,
                overrides=overrides,
                device=device,
                on_unreadable=note,
                progress=progress,
            )
        if as_json:
            show_json([photo.as_json() for photo in photos])
        elif as_csv:
            show_text(reports.csv_text([photo.as_json() for photo in photos]))
        else:
            _show_table(photos, folder)
        if out:
            _tell_next_step(model, out)


def _show_table(photos: "list[inference.SortedPhoto]", folder: Path) -> None:
    from birt_tui.console.tables import table

    rows = [
        [
            os.path.relpath(photo.path, folder.expanduser()),
            f"unknown, nearest {photo.class_name}" if photo.unknown else photo.class_name,
            f"{photo.probability:.1%}",
            f"{photo.novelty:.2f}",
            str(photo.group or ""),
        ]
        for photo in photos[:_MOST_ROWS]
    ]
    show(table(["Photo", "Class", "Probability", "Novelty", "Group"], rows, text_columns=2))
    new = [photo for photo in photos if photo.label is None]
    alone = [photo for photo in new if photo.group is None]
    doubtful, groups = sum(p.doubtful for p in alone), {p.group for p in new} - {None}
    tell(
        f"{counted(len(photos), 'photo')}: {len(alone) - doubtful:,} sure, {doubtful:,} "
        f"doubtful, {len(new) - len(alone):,} in {counted(len(groups), 'group')} like no "
        f"class, and {len(photos) - len(new):,} that the model already knows."
    )
    if len(photos) > _MOST_ROWS:
        tell(f"These are the {_MOST_ROWS} most worth labelling. --csv and --json list them all.")


def _tell_next_step(model: str, out: Path) -> None:
    command = ["birt-tui", "teach", model, str(out / "classes")]
    tell(f"Copied them to {out}, where index.html shows them all.")
    tell(f"Move photos into the right folders under {out / 'classes'}, and then run:")
    tell(f"  {shlex.join(command)}")


def review(
    model: ModelArgument,
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FOLDER]", help=f"{_FOLDER_HELP} Without it, the model's doubtful labels."
        ),
    ] = None,
) -> None:
    """Label photos by keyboard, and teach the answers as the model's next version."""
    models.Review(model)
    if folder and not folder.expanduser().exists():
        raise InputError(f"{folder} is not a folder", "Give the folder that holds the photos.")
    require_terminal("Use `birt-tui sort MODEL FOLDER --out FOLDER` and a file manager.")
    from birt_tui.app.main import launch
    from birt_tui.app.review.screen import ReviewScreen

    raise typer.Exit(launch(screen=lambda: ReviewScreen(model, folder, asks=False)))
