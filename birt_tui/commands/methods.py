"""`birt-tui methods`."""

from typing import Annotated

import typer

import birt_engine
from birt_engine import checks
from birt_tui.commands.options import JsonOption, SetOption, read_overrides
from birt_tui.console.output import FAILED_RUN, show, show_json, tell

commands = typer.Typer(rich_markup_mode=None)


@commands.callback(invoke_without_command=True)
def methods(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the methods, plug-ins included, or check one."""
    if context.invoked_subcommand:
        return
    from birt_engine.methods.registry import plug_ins
    from birt_tui.console.tables import table

    for fault in plug_ins().faults.values():
        tell(f"Warning: {fault}")
    listed = birt_engine.list_methods()
    if as_json:
        show_json(listed)
    else:
        rows = [
            [m["name"], m["package"] or "built-in", m["description"], m["checked_against"]]
            for m in listed
        ]
        show(table(["Name", "From", "Description", "Checked against"], rows, text_columns=4))


@commands.command()
def check(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A method, built in or a plug-in.")],
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Try a method's training, exact resume, saved model and teaching, on a few tiny images."""
    from birt_tui.console.tables import table

    findings = checks.check_method(name, read_overrides(assignments))
    if as_json:
        show_json([finding._asdict() for finding in findings])
    else:
        rows = [[f.backbone, f.check, "FAILED" if f.fault else "passed"] for f in findings]
        show(table(["Backbone", "Check", "Result"], rows, text_columns=3))
    for fault in (faults := dict.fromkeys(f.fault for f in findings if f.fault)):
        for line in f"Fault: {fault}".split("\n"):
            tell(line)
    raise typer.Exit(FAILED_RUN if faults else 0)
