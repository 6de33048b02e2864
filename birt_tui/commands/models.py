"""`birt-tui models` and `birt-tui images`."""

from pathlib import Path
from typing import Annotated

import typer

import birt_engine
from birt_engine import models
from birt_engine.common import format_bytes, format_percent, printable
from birt_engine.studies import reports
from birt_tui.commands.options import (
    CsvOption,
    JsonOption,
    ModelArgument,
    YesOption,
    confirm,
    finished_run,
    refuse_two_formats,
)
from birt_tui.console.output import FAILED_RUN, show, show_json, show_text

commands = typer.Typer(
    help="Look at models and their versions, and manage them.", no_args_is_help=True
)


def _say(text: str) -> None:
    show_text(printable(text) + "\n")


@commands.command("list")
def list_all(as_json: JsonOption = False) -> None:
    """List the models."""
    from birt_tui.console.tables import table

    found = birt_engine.list_models()
    if as_json:
        show_json([model._asdict() for model in found])
    elif found:
        rows = (
            [
                m.name,
                m.version,
                m.classes,
                f"{m.photos:,}",
                format_percent(m.accuracy),
                m.versions,
                format_bytes(m.bytes),
            ]
            for m in found
        )
        show(table(["Model", "In use", "Classes", "Photos", "Accuracy", "Versions", "Size"], rows))
    else:
        _say("No models yet. Make one with `birt-tui learn PATH`.")


@commands.command()
def log(model: ModelArgument, as_json: JsonOption = False) -> None:
    """Show a model's versions: what each changed, and what that cost the earlier classes."""
    from birt_tui.console.tables import table
    from birt_tui.descriptions import version_cost

    versions = birt_engine.model_log(model)
    if as_json:
        show_json([version._asdict() for version in versions])
        return
    rows = (
        [
            f"{each.version} ◂" if each.in_use else each.version,
            f"{each.created.astimezone():%Y-%m-%d}",
            each.change,
            format_percent(each.accuracy),
            f"{each.scored_images or 0:,}",
            version_cost(each.cost),
        ]
        for each in versions
    )
    headings = ["Version", "Made", "Change", "Accuracy", "Scored", "Earlier"]
    show(table(headings, rows, text_columns=3))
    _say("◂ is in use. Earlier: the points that the classes before the change gained or lost.")


@commands.command()
def use(model: ModelArgument, version: Annotated[int, typer.Argument(metavar="VERSION")]) -> None:
    """Go back or forward to a version, at once."""
    birt_engine.use_version(model, version)
    _say(f"{model} now answers with version {version}.")


@commands.command()
def prune(model: ModelArgument, yes: YesOption = False) -> None:
    """Remove the versions before the one in use, and all traces of the photos only they knew."""
    from birt_tui.descriptions import describe_removal

    removal = models.plan_prune(model)
    if what := describe_removal(removal):
        confirm(f"Remove {what} of {model}?", yes, f"Nothing of {model} was removed")
    birt_engine.prune_model(model)
    _say(f"Removed {what} of {model}." if what else f"{model} has no earlier version to remove.")


@commands.command()
def pack(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")],
) -> None:
    """Write a version as one file, which a colleague can add, predict with and teach."""
    file = birt_engine.pack_model(model, out)
    _say(f"Wrote {file}, {format_bytes(file.stat().st_size)}.")


@commands.command()
def add(
    source: Annotated[
        str, typer.Argument(metavar="FILE", help="A packed model, or a finished run.")
    ],
    name: Annotated[str | None, typer.Option(help="By default, the name that it had.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Make a model from a packed file, or from a finished run."""
    from birt_tui.console.tables import summary_report

    summary = birt_engine.add_model(source, name)
    if as_json:
        show_json(summary)
    else:
        show(next(summary_report(summary)))  # without what its last change cost elsewhere
    raise typer.Exit(0 if summary.status == "finished" else FAILED_RUN)


@commands.command()
def delete(model: ModelArgument, yes: YesOption = False) -> None:
    """Delete a model, with all its versions."""
    from birt_tui.descriptions import describe_removal

    what = describe_removal(models.plan_delete(model)) or "what is left of it"
    confirm(f"Delete {model}, with {what}?", yes, f"The model {model} was kept")
    birt_engine.delete_model(model)
    _say(f"Deleted {model}.")


def images(
    model: ModelArgument,
    class_name: Annotated[
        str | None, typer.Option("--class", metavar="NAME", help="Only this class.")
    ] = None,
    doubtful: Annotated[
        bool, typer.Option("--doubtful", help="Rank the labels, the likeliest wrong first.")
    ] = False,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """List the photos that a model knows, or those whose labels it doubts."""
    from birt_tui.console.activity import showing_activity
    from birt_tui.console.tables import table

    refuse_two_formats(as_json, as_csv)
    run = finished_run(model)
    with showing_activity() as progress:
        found = birt_engine.list_images(run, class_name, doubtful=doubtful, progress=progress)
    if as_json:
        show_json([image.as_json() for image in found])
    elif as_csv:
        show_text(reports.csv_text([image.as_json() for image in found]) if found else "")
    elif not doubtful:
        rows = ([i.digest[:8], i.class_name, i.role, i.version or "", i.path or ""] for i in found)
        show(table(["Digest", "Class", "Role", "Version", "Path"], rows, text_columns=5))
    elif differing := [image for image in found if image.suggested != image.class_name]:
        doubts = (
            [i.digest[:8], i.class_name, f"{i.label_probability:.0%}", i.suggested, i.path or ""]
            for i in differing
        )
        show(table(["Digest", "Class", "Likely", "Suggested", "Path"], doubts, text_columns=5))
        _say(
            f"The model agrees with {len(found) - len(differing):,} others. --json ranks them all."
        )
    else:
        _say(f"The model agrees with all {len(found):,} labels. --json ranks them.")
