"""`birt-tui runs`."""

import typer

import birt_engine
from birt_engine import runs
from birt_tui.commands.options import JsonOption, RunArgument, YesOption, confirm, require_terminal
from birt_tui.console.output import show, show_error, show_json, show_text

commands = typer.Typer(help="Look at saved runs, and manage them.", no_args_is_help=True)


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
    """Print a run's metrics, accuracy matrix, buffer and noise counts."""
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
def delete(run: RunArgument, yes: YesOption = False) -> None:
    """Delete a run's folder, with its history and weights."""
    opened = birt_engine.open_run(run)
    opened.refuse_if_live()
    confirm(f"Delete {opened.record.name} ({opened.path})?", yes, f"Run {opened.id} was kept")
    opened.delete()
    show_text(f"Deleted {opened.id}.\n")
