"""`birt-tui data`."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import birt_engine
from birt_tui.commands.options import JsonOption, SetOption, read_overrides
from birt_tui.console.output import plain, show, show_json

if TYPE_CHECKING:
    from rich.console import RenderableType

    from birt_engine.data import Overview


def data(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A folder or archive of images.")],
    assignments: SetOption = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Read it as this preset would.")
    ] = None,
    open_images: Annotated[
        bool | None,
        typer.Option(
            "--open-images/--no-open-images",
            help="Open the images to find copies, and blank or unreadable ones. By default, "
            "only a small set is opened.",
            show_default=False,
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show what a run would read at a path: the layout, classes, tasks and warnings."""
    from birt_tui.console.activity import showing_activity

    overrides = read_overrides(assignments)
    with showing_activity() as progress:
        overview = birt_engine.survey_data(
            path, overrides, preset=preset, open_images=open_images, progress=progress
        )
    if as_json:
        show_json(_as_json(overview))
    else:
        show(*_as_tables(overview))


def _as_json(overview: "Overview") -> dict[str, Any]:
    survey, curriculum = overview.survey, overview.curriculum
    return {
        "path": survey.path,
        "layout": survey.layout,
        "splits": survey.split_names,
        "classes": overview.classes,
        "tasks": [[entry.class_name for entry in task] for task in curriculum.tasks],
        "domains": curriculum.domains,
        "opened_images": overview.opened_images,
        "warnings": overview.warnings,
        "doubts": [
            {"text": each.text, "readings": list(map(asdict, each.options))}
            for each in survey.ambiguities
        ],
        "notes": overview.notes,
        "skipped": list(map(survey.relative, survey.skipped)),
    }


def _as_tables(overview: "Overview") -> Iterator["RenderableType"]:
    from rich.console import Group

    from birt_engine.common import counted
    from birt_tui.console.tables import facts, table

    survey, curriculum = overview.survey, overview.curriculum
    classes = counted(len(curriculum.class_names), "class")
    train, evaluation = sum(curriculum.train_counts), sum(curriculum.evaluation_counts)
    rows = [
        [
            entry.domain or number if entry is task[0] else "",
            entry.class_name,
            f"{entry.sizes.train:,}",
            f"{entry.sizes.evaluation:,}",
        ]
        for number, task in enumerate(curriculum.tasks, 1)
        for entry in task
    ]
    yield table(["Task", "Class", "Train", "Evaluation"], rows, text_columns=2)
    splits = ", ".join(f"{name} ({split})" for split, name in survey.split_names.items())
    yield facts(
        [
            ("Path", survey.path),
            ("Layout", "; ".join(survey.layout)),
            ("Splits", splits or "none"),
            ("Tasks", f"{len(curriculum.tasks)}, of {classes} in all"),
            ("Images", f"{train:,} to train on, {evaluation:,} to evaluate on"),
            ("Models", "`birt-tui learn` has no tasks, and holds no training image out"),
        ]
    )
    if overview.notes or overview.warnings:
        notes = [plain(f"Note: {note}", "dim") for note in overview.notes]
        yield Group(*notes, *(plain(f"Warning: {text}", "yellow") for text in overview.warnings))
