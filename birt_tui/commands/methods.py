"""`birt-tui methods`."""

import birt_engine
from birt_tui.commands.options import JsonOption
from birt_tui.console.output import show, show_json, tell


def methods(as_json: JsonOption = False) -> None:
    """List the methods, plug-ins included."""
    from birt_engine.methods.registry import plug_ins
    from birt_tui.console.tables import table

    for fault in plug_ins().faults.values():
        tell(f"Warning: {fault}")
    listed = birt_engine.list_methods()
    if as_json:
        show_json(listed)
    else:
        rows = [[m["name"], m["package"] or "built-in", m["description"]] for m in listed]
        show(table(["Name", "From", "Description"], rows, text_columns=3))
