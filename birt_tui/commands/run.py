"""`birt-tui run` and `birt-tui resume`."""

from functools import partial
from typing import Annotated

import typer

import birt_engine
from birt_engine import Control, runs
from birt_tui import LAUNCHED
from birt_tui.commands.options import (
    JsonOption,
    PresetArgument,
    RunArgument,
    SetOption,
    has_terminal,
    parse_duration,
    read_overrides,
)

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


def control_for(max_time: str | None) -> Control:
    return Control(None if max_time is None else parse_duration(max_time), since=LAUNCHED)


def run(
    preset: PresetArgument,
    assignments: SetOption = None,
    headless: HeadlessOption = False,
    as_json: JsonOption = False,
    max_time: MaxTimeOption = None,
) -> None:
    """Train a preset."""
    control = control_for(max_time)
    loaded = birt_engine.load_preset(preset, read_overrides(assignments))
    if headless or as_json or not has_terminal():
        from birt_engine.training import train_new
        from birt_tui.console.headless import train_headless

        raise typer.Exit(
            train_headless(partial(runs.Run.create, loaded), train_new, control, as_json)
        )
    from birt_tui.app.main import launch

    raise typer.Exit(launch(start=loaded, control=control))


def resume(
    run: RunArgument,
    headless: HeadlessOption = False,
    as_json: JsonOption = False,
    max_time: MaxTimeOption = None,
    device: Annotated[
        str | None, typer.Option(metavar="auto|cuda|mps|cpu", help="Instead of runtime.device.")
    ] = None,
    data_path: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Where the images are now, if they moved.")
    ] = None,
) -> None:
    """Carry a run on from its last checkpoint."""
    control, opened = control_for(max_time), birt_engine.open_run(run)
    if data_path is not None:
        opened.relocate_data(data_path)
    if headless or as_json or not has_terminal():
        from birt_tui.console.headless import train_headless

        work = partial(birt_engine.resume, device=device)
        raise typer.Exit(train_headless(lambda: opened, work, control, as_json))
    from birt_tui.app.main import launch

    raise typer.Exit(launch(start=opened, control=control, device=device))
