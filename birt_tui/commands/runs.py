"""`birt-tui runs`."""

from typing import Annotated

import typer

import birt_engine
from birt_engine import InputError, runs
from birt_engine.common import Request, printable
from birt_engine.studies import queue
from birt_tui.commands.options import JsonOption, RunArgument, YesOption, confirm, require_terminal
from birt_tui.commands.queue import RunsOrSweepsArgument
from birt_tui.console.output import show, show_error, show_json, show_text

AllOption = Annotated[bool, typer.Option("--all", help="Every run in the queue.")]
commands = typer.Typer(help="List, stop, compare and delete runs.", no_args_is_help=True)


@commands.command("list")
def list_all(as_json: JsonOption = False) -> None:
    """List all runs, newest first."""
    listing = runs.scan_runs()
    for error in listing.unreadable:
        show_error(error, label="Skipped")
    summaries = [summary for _, summary in listing.runs]
    if as_json:
        show_json(summaries)
    elif summaries:
        from birt_tui.console.listing import RunsListing

        show(RunsListing(summaries))
    else:
        show_text("No runs yet. Start one with `birt-tui run digits`.\n")


@commands.command("show")
def show_one(run: RunArgument, as_json: JsonOption = False) -> None:
    """Print a run's metrics, accuracy matrix, memory and noise counts."""
    opened = birt_engine.open_run(run)
    if as_json:
        show_json(opened.summary())
    else:
        from birt_tui.console.tables import facts, summary_report

        report = summary_report(opened.summary(), opened.reference, in_detail=True)
        show(*report, facts([("Folder", opened.path)]))


@commands.command()
def watch(run: RunArgument) -> None:
    """Open a run in the app, and follow it while another process trains it."""
    opened = birt_engine.open_run(run)
    require_terminal(f"Use `birt-tui runs show {opened.id}`.")
    from birt_tui.app.main import launch

    raise typer.Exit(launch(watch=opened))


@commands.command()
def stop(
    names: RunsOrSweepsArgument = None, everything: AllOption = False, as_json: JsonOption = False
) -> None:
    """Save and stop runs or sweeps, whichever process trains them. Waiting runs leave the queue."""
    _steer("stop", names, everything, as_json)


@commands.command()
def pause(
    names: RunsOrSweepsArgument = None, everything: AllOption = False, as_json: JsonOption = False
) -> None:
    """Pause runs or sweeps. One that trains keeps its device; one that waits lets others by."""
    _steer("pause", names, everything, as_json)


@commands.command("continue")
def proceed(
    names: RunsOrSweepsArgument = None, everything: AllOption = False, as_json: JsonOption = False
) -> None:
    """Let paused runs or sweeps go on."""
    _steer("proceed", names, everything, as_json)


def _steer(request: Request, names: list[str] | None, everything: bool, as_json: bool) -> None:
    if bool(names) == everything:
        raise InputError("Which runs?", "Name some runs or sweeps, or give --all, but not both.")
    found = queue.find_runs(*names) if names else [row.run for row in queue.Watcher().poll()]
    summaries = queue.steer_and_wait(found, request)
    if as_json:
        return show_json(summaries)
    queued = {run.id: run.status for run in queue.list_queue()}
    lines = [f"{s.id}  {printable(s.name)}: {queued.get(s.id, s.status)}" for s in summaries]
    return show_text("\n".join(lines or ["The queue is empty."]) + "\n")


@commands.command()
def delete(run: RunArgument, yes: YesOption = False) -> None:
    """Delete a run's folder, with its history and weights."""
    opened = birt_engine.open_run(run)
    opened.refuse_if_live()
    confirm(f"Delete {opened.record.name} ({opened.path})?", yes, f"Run {opened.id} was kept")
    opened.delete()
    show_text(f"Deleted {opened.id}.\n")
