"""`birt-tui run` and `birt-tui resume`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer

import birt_engine
from birt_engine import Control, RunSummary
from birt_engine.preset.loading import parse_assignments
from birt_tui.commands.options import (
    JsonOption,
    PresetArgument,
    RunArgument,
    SetOption,
    has_terminal,
    parse_duration,
)
from birt_tui.console.output import AFTER_SIGNAL, FAILED_RUN, show, show_json
from birt_tui.console.progress import showing_progress
from birt_tui.console.tables import summary_report
from birt_tui.signals import stopping_on_signals

HeadlessOption = Annotated[
    bool,
    typer.Option(
        "--headless",
        help="No app: progress on stderr, the summary on stdout. Implied by --json, and "
        "when there is no terminal.",
    ),
]
MaxTimeOption = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="Save and stop before this time is up, such as 1h30m."),
]


def run(
    preset: PresetArgument,
    assignments: SetOption = None,
    headless: HeadlessOption = False,
    as_json: JsonOption = False,
    max_time: MaxTimeOption = None,
) -> None:
    """Train a preset."""
    control = Control(parse_duration(max_time) if max_time else None)
    loaded = birt_engine.load_preset(preset, parse_assignments(assignments or []))
    if headless or as_json or not has_terminal():
        raise typer.Exit(_train_headless(partial(birt_engine.train, loaded), control, as_json))
    from birt_tui.app import launch

    raise typer.Exit(launch(start=loaded, control=control))


def resume(
    run: RunArgument,
    headless: HeadlessOption = False,
    as_json: JsonOption = False,
    max_time: MaxTimeOption = None,
    device: Annotated[
        str | None, typer.Option(metavar="auto|cuda|mps|cpu", help="Instead of runtime.device.")
    ] = None,
) -> None:
    """Carry a run on from its last checkpoint."""
    control = Control(parse_duration(max_time) if max_time else None)
    opened = birt_engine.open_run(run)
    if headless or as_json or not has_terminal():
        work = partial(birt_engine.resume, opened, device=device)
        raise typer.Exit(_train_headless(work, control, as_json))
    from birt_tui.app import launch

    raise typer.Exit(launch(start=opened, control=control, device=device))


def _train_headless(work: Callable[..., RunSummary], control: Control, as_json: bool) -> int:
    with stopping_on_signals(control.stop) as signals, showing_progress() as sink:
        summary = work(on_event=sink, control=control)
    try:
        if as_json:
            show_json(summary)
        else:
            show(*summary_report(summary))
    except OSError:
        if not signals:  # after SIGHUP there may be no terminal to print on
            raise
    if signals and summary.status == "stopped":
        return AFTER_SIGNAL + signals[0]
    return FAILED_RUN if summary.status in ("failed", "diverged") else 0
