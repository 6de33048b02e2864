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
    """Follow a run in the app, whichever process trains it."""
    opened = birt_engine.open_run(run)
    require_terminal(f"Use `birt-tui runs show {opened.id}`.")
    from birt_tui.app.main import launch

    raise typer.Exit(launch(watch=opened))


def _steering_command(name: str, request: Request, summary: str) -> None:
    @commands.command(name, help=summary)
    def steer(
        names: RunsOrSweepsArgument = None,
        everything: Annotated[bool, typer.Option("--all", help="Every run in the queue.")] = False,
        as_json: JsonOption = False,
    ) -> None:
        if bool(names) == everything:
            raise InputError("Which runs?", "Either name some runs or sweeps, or give --all.")
        found = queue.find_runs(*names) if names else [row.run for row in queue.list_queue()]
        summaries = queue.steer_and_wait(found, request)
        if as_json:
            return show_json(summaries)
        queued = {row.id: row.status for row in queue.list_queue()}
        lines = [f"{s.id}  {printable(s.name)}: {queued.get(s.id, s.status)}" for s in summaries]
        return show_text("\n".join(lines or ["The queue is empty."]) + "\n")


_steering_command("stop", "stop", "Save and stop runs or sweeps, whichever process trains them.")
_steering_command("pause", "pause", "Pause runs or sweeps. A run that trains keeps its device.")
_steering_command("continue", "proceed", "Let paused runs or sweeps go on.")


@commands.command()
def delete(run: RunArgument, yes: YesOption = False) -> None:
    """Delete a run's folder, with its history and weights."""
    opened = birt_engine.open_run(run)
    opened.refuse_if_live()
    confirm(f"Delete {opened.record.name} ({opened.path})?", yes, f"Run {opened.id} was kept")
    opened.delete()
    show_text(f"Deleted {opened.id}.\n")
