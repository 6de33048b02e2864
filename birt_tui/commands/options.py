"""Arguments and options that several commands share."""

import re
import sys
from typing import Annotated, Any

import typer

import birt_engine
from birt_engine import InputError, config, runs
from birt_engine.common import printable
from birt_tui.commands import completion
from birt_tui.console.output import tell

PresetArgument = Annotated[
    str,
    typer.Argument(
        metavar="PRESET", help="A preset's path or name.", autocompletion=completion.presets
    ),
]
RunArgument = Annotated[
    str,
    typer.Argument(
        metavar="RUN",
        help="A model, or a run's name, id, folder or `latest`. A unique prefix of an id will do.",
        autocompletion=completion.runs,
    ),
]
ModelArgument = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A model's name, for its version in use, or NAME@3. A run serves where it can.",
        autocompletion=completion.runs,
    ),
]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
CsvOption = Annotated[bool, typer.Option("--csv", help="Print CSV instead of a table.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a preset key. May be repeated.",
        autocompletion=completion.settings,
    ),
]
DeviceOption = Annotated[
    str | None,
    typer.Option("--device", metavar="auto|cpu|cuda|cuda:1|mps", help="The device to compute on."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]


def finished_run(reference: str) -> "runs.Run":
    """`latest` passes over runs that have not finished, and then says which run it is."""
    run = runs.open_finished_run(reference)
    if reference == "latest" and run.id != (newest := birt_engine.open_run(reference)).id:
        reason = "is not in use" if newest.listing_model() else "has not finished"
        tell(f"Using run {run.id} ({run.record.name}), as the newer {newest.id} {reason}.")
    return run


def confirm(question: str, yes: bool, refusal: str) -> None:
    """Go on only with --yes, or after asking."""
    if not yes:
        if not has_terminal():
            raise InputError(refusal, "There is no terminal to ask on: add --yes.")
        typer.confirm(printable(question), abort=True)


def refuse_two_formats(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise InputError("Two formats", "Choose --json or --csv.")


def read_overrides(assignments: list[str] | None) -> dict[str, Any]:
    return config.parse_assignments(assignments or [])


def parse_duration(text: str) -> float:
    """Seconds from `90`, `45m`, `1h30m` or `1:30:00`."""
    number = r"(\d+(?:\.\d+)?)"
    match = re.fullmatch(r"(\d+):(\d\d):(\d\d)", text) or re.fullmatch(
        rf"(?:{number}h)?(?:{number}m)?(?:{number}s?)?", text
    )
    hours, minutes, seconds = map(float, match.groups("0")) if match else (0, 0, 0)
    if not (total := 3600 * hours + 60 * minutes + seconds):
        message = "Write it as seconds, or like 45m, 1h30m or 1:30:00."
        raise InputError(f"Cannot read the duration {text}", message)
    return total


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def require_terminal(remedy: str) -> None:
    if not has_terminal():
        raise InputError("The app needs a terminal", remedy)
