"""`birt-tui queue`, and the options of the commands that put runs in it."""

from typing import Annotated

import typer

from birt_engine import Control
from birt_engine.common import counted, format_duration, stopping_on_signals
from birt_engine.studies import queue
from birt_tui.commands import completion
from birt_tui.commands.options import JsonOption
from birt_tui.console.output import AFTER_SIGNAL, show, show_json, show_text, tell

_RUN_OR_SWEEP = "A run's name, id, folder or `latest`, or a sweep's name."
RunOrSweepArgument = Annotated[
    str, typer.Argument(metavar="RUN|SWEEP", help=_RUN_OR_SWEEP, autocompletion=completion.runs)
]
RunsOrSweepsArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="RUN|SWEEP...", help=_RUN_OR_SWEEP, autocompletion=completion.runs),
]
DetachOption = Annotated[
    bool, typer.Option("--detach", help="Queue the work and return. It outlives the terminal.")
]
JobsOption = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=1024,
        metavar="N",
        help="Queued runs that may train at once. [default: one for each GPU, or one]",
    ),
]

_JSON_KEYS = ("id", "name", "sweep", "status", "device", "seconds_left", "ends_in")

commands = typer.Typer()


@commands.callback(invoke_without_command=True)
def show_queue(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the runs that train or wait on this machine, in order."""
    if context.invoked_subcommand is None:
        _show(as_json)


def _show(as_json: bool) -> None:
    runs = queue.list_queue()
    if as_json:
        return show_json([{key: getattr(run, key) for key in _JSON_KEYS} for run in runs])
    if not runs:
        return show_text("The queue is empty.\n")
    from birt_tui.console.tables import table

    rows = [
        [run.id, run.name, run.status, run.device or ""]
        + ["" if s is None else format_duration(s) for s in (run.seconds_left, run.ends_in)]
        for run in runs
    ]
    title = counted(len(runs), "run")
    if seconds := max(run.ends_in or 0.0 for run in runs):
        title += f", about {format_duration(seconds)} left"
    headings = ["Id", "Run", "Status", "Device", "Left", "Ends in"]
    show(table(headings, rows, title, text_columns=4))
    return tell_of_paused(runs)


def tell_of_paused(rows: "list[queue.Row]") -> None:
    if paused := sum(row.status == "paused" for row in rows):
        holds = f"The queue holds {counted(paused, 'paused run')}"
        tell(f"{holds}, and cannot end before `birt-tui runs continue --all`.")


@commands.command()
def wait() -> None:
    """Return when the queue is empty. Ctrl+C ends the wait, and leaves the runs going."""
    from birt_tui.console.sweep_progress import SweepProgress

    control, rows = Control(), queue.list_queue()
    tell_of_paused(rows)
    with (
        stopping_on_signals(control.stop) as signals,
        SweepProgress([row.run for row in rows]) as progress,
    ):
        queue.wait_for_runs(None, control, progress.poll)
    raise typer.Exit(AFTER_SIGNAL + signals[0] if signals else 0)


@commands.command()
def move(
    run: RunOrSweepArgument,
    to: Annotated[
        int, typer.Option(min=1, metavar="N", help="Its new place among the waiting runs.")
    ] = 1,
    now: Annotated[
        bool, typer.Option("--now", help="Start it at once, beside the runs that train.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Make a waiting run or sweep the next to start, or move it."""
    queue.move_runs(run, to=to, at_once=now)
    _show(as_json)
