"""The `birt-tui` command."""

import sys
from typing import Annotated

import typer

from birt_engine import InputError
from birt_tui.commands import (
    cache,
    data,
    doctor,
    evaluate,
    export,
    methods,
    models,
    predict,
    presets,
    queue,
    report,
    run,
    runs,
    sample,
    serve,
    sort,
    sweep,
    teach,
)
from birt_tui.commands.help import EPILOG, CommandsByReader
from birt_tui.commands.options import require_terminal
from birt_tui.console.output import BAD_INPUT, FAILED_RUN, prepare_stdout, show_error, show_text

cli = typer.Typer(
    cls=CommandsByReader, epilog=EPILOG, rich_markup_mode=None, pretty_exceptions_enable=False
)
cli.command()(run.run)
cli.command()(run.resume)
cli.command()(sample.sample)
cli.command()(teach.learn)
cli.command()(teach.teach)
cli.command()(teach.edit)
cli.command()(teach.reencode)
cli.command()(models.images)
cli.command()(predict.predict)
cli.command()(predict.explain)
cli.command()(sort.sort)
cli.command()(sort.review)
cli.command()(serve.serve)
cli.command()(evaluate.evaluate)
cli.command()(data.data)
cli.command()(doctor.doctor)
cli.command()(sweep.sweep)
cli.command("report")(report.report)
runs.commands.command("compare")(report.compare)
runs.commands.command()(export.export)
cli.add_typer(models.commands, name="models")
cli.add_typer(methods.commands, name="methods")
cli.add_typer(presets.commands, name="presets")
cli.add_typer(queue.commands, name="queue")
cli.add_typer(runs.commands, name="runs")
cli.add_typer(cache.commands, name="cache")


@cli.callback(invoke_without_command=True)
def open_app(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Run continual-learning experiments, and keep photo models. With no command, open the app."""
    if show_version:
        from importlib.metadata import version  # slow to import

        show_text(f"birt-tui {version('birt-tui')}\n")
        raise typer.Exit
    if context.invoked_subcommand is None:
        require_terminal("Use `birt-tui run PRESET --headless`; `birt-tui --help` has the rest.")
        from birt_tui.app.main import launch

        raise typer.Exit(launch())


def main() -> None:
    prepare_stdout()
    try:
        cli(prog_name="birt-tui")
    except InputError as error:
        show_error(error)
        sys.exit(BAD_INPUT)
    except OSError as error:  # such as a full disk, or a folder that is not ours
        show_error(InputError("The system refused", str(error)))
        sys.exit(FAILED_RUN)
