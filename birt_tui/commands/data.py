"""`birt-tui data`."""

import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from birt_tui.commands.options import JsonOption, SetOption
from birt_tui.console.output import plain, show, show_json, tell

if TYPE_CHECKING:
    from rich.console import RenderableType

    from birt_engine.data.curriculum import Curriculum
    from birt_engine.data.overview import Overview

_REPORT_SECONDS = 2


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
            help="Look for duplicate, blank and unreadable images. Unset, unless they are many.",
            show_default=False,
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show what a run would read there: the layout, classes, tasks and warnings."""
    from birt_engine.data.overview import survey_data
    from birt_engine.preset.loading import parse_assignments

    overrides = parse_assignments(assignments or [])
    overview = survey_data(
        path, overrides, preset=preset, open_images=open_images, progress=_Reporter()
    )
    assert overview.curriculum
    if as_json:
        show_json(_as_json(overview, overview.curriculum))
    else:
        show(*_as_tables(overview, overview.curriculum))


class _Reporter:
    """A line on the terminal now and then, and none for quick work."""

    def __init__(self) -> None:
        self.due = time.monotonic() + _REPORT_SECONDS

    def __call__(self, activity: str, done: int, total: int) -> None:
        if time.monotonic() >= self.due and sys.stderr.isatty():
            self.due = time.monotonic() + _REPORT_SECONDS
            tell(f"{activity}: {done / total:.0%}" if total else f"{activity}…")


def _as_json(overview: "Overview", curriculum: "Curriculum") -> dict[str, Any]:
    survey = overview.survey
    return {
        "path": survey.path,
        "layout": survey.layout,
        "splits": survey.split_names,
        "classes": overview.classes,
        "tasks": [[cell.class_name for cell in task] for task in curriculum.tasks],
        "domains": curriculum.domains,
        "opened_images": overview.opened_images,
        "warnings": overview.warnings,
        "doubts": list(map(asdict, survey.doubts)),
        "notes": overview.notes,
        "skipped": list(map(survey.relative, survey.skipped)),
    }


def _as_tables(overview: "Overview", curriculum: "Curriculum") -> Iterator["RenderableType"]:
    from rich.console import Group

    from birt_engine.data.survey.table import counted
    from birt_tui.console.tables import facts, table

    survey, classes = overview.survey, counted(len(curriculum.class_names), "class")
    train, evaluation = sum(curriculum.train_counts), sum(curriculum.evaluation_counts)
    rows = [
        [
            cell.domain or number if cell is task[0] else "",
            cell.class_name,
            f"{cell.sizes.train:,}",
            f"{cell.sizes.evaluation:,}",
        ]
        for number, task in enumerate(curriculum.tasks, 1)
        for cell in task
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
        ]
    )
    if overview.notes or overview.warnings:
        notes = [plain(f"Note: {note}", "dim") for note in overview.notes]
        yield Group(*notes, *(plain(f"Warning: {text}", "yellow") for text in overview.warnings))
