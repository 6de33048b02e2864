"""`birt-tui run` and `birt-tui resume`."""

from functools import partial
from typing import Annotated

import typer

import birt_engine
from birt_engine import Control, InputError, runs
from birt_engine.common import printable
from birt_engine.studies import queue
from birt_tui import LAUNCHED
from birt_tui.commands.options import (
    DeviceOption,
    JsonOption,
    PresetArgument,
    SetOption,
    has_terminal,
    parse_duration,
    read_overrides,
)
from birt_tui.commands.queue import DetachOption, JobsOption, RunOrSweepArgument
from birt_tui.console.output import show_json, show_text, tell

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
    detach: DetachOption = False,
    as_json: JsonOption = False,
    max_time: MaxTimeOption = None,
    jobs: JobsOption = None,
) -> None:
    """Train a preset."""
    control = control_for(max_time)
    _require_detach(jobs, detach)
    loaded = birt_engine.load_preset(preset, read_overrides(assignments))
    if detach:
        return _show_detached(queue.enqueue(loaded, jobs=jobs, control=control)[0], as_json)
    if headless or as_json or not has_terminal():
        from birt_engine.models import train_new
        from birt_tui.console.headless import train_headless

        raise typer.Exit(
            train_headless(partial(runs.Run.create, loaded), train_new, control, as_json)
        )
    from birt_tui.app.main import launch

    raise typer.Exit(launch(start=loaded, control=control))


def resume(
    run: RunOrSweepArgument,
    headless: HeadlessOption = False,
    detach: DetachOption = False,
    as_json: JsonOption = False,
    max_time: MaxTimeOption = None,
    device: DeviceOption = None,
    jobs: JobsOption = None,
    data_path: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Where the images are now, if they moved.")
    ] = None,
) -> None:
    """Carry a run or a sweep on from its last checkpoint, or let a paused one go on."""
    control, (sweep, found) = control_for(max_time), queue.find_run_or_sweep(run)
    for each in found if data_path is not None else ():
        each.relocate_data(str(data_path))
    if sweep:
        from birt_tui.commands.sweep_actions import train_here

        queue.steer(found, "proceed")
        raise typer.Exit(train_here(sweep, found, jobs, control, detach, as_json, device))
    _require_detach(jobs, detach)
    (opened,) = found
    if detach:
        queued = queue.enqueue(opened, device=device, jobs=jobs, control=control)
        return _show_detached(queued[0], as_json)
    if headless or as_json or not has_terminal():
        from birt_tui.console.headless import train_headless

        is_paused = opened.summary().status == "paused"
        work = _let_go_on if is_paused else partial(birt_engine.resume, device=device)
        raise typer.Exit(train_headless(lambda: opened, work, control, as_json, device))
    from birt_tui.app.main import launch

    raise typer.Exit(launch(start=opened, control=control, device=device))


def _let_go_on(run: "runs.Run", control: Control, **_: object) -> "birt_engine.RunSummary":
    """A paused run goes on in the process that holds it, and this command waits for its end."""
    tell(f"Run {run.id} goes on in the process that had paused it.")
    queue.steer([run], "proceed")
    queue.wait_for_runs([run], control)
    if control.stop_cause:
        queue.steer_and_wait([run], "stop", control.stop_cause)
    return run.summary()


def _require_detach(jobs: int | None, detach: bool) -> None:
    if jobs and not detach:
        message = "It says how many queued runs may train at once, and this run would not queue."
        raise InputError("--jobs needs --detach", message)


def _show_detached(summary: "birt_engine.RunSummary", as_json: bool) -> None:
    if as_json:
        show_json(summary)
    else:
        show_text(f"Run {summary.id} ({printable(summary.name)}) goes on in the background.\n")
    tell(f"Follow it with `birt-tui runs watch {summary.id}`, or see `birt-tui queue`.")
