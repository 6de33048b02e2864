"""`birt-tui predict`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

import birt_engine
from birt_tui.commands.options import JsonOption, RunArgument
from birt_tui.console.output import show, show_json


def predict(
    run: RunArgument,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Files or folders.")],
    top: Annotated[int, typer.Option(min=1, help="Classes in the table; JSON has all.")] = 3,
    as_json: JsonOption = False,
) -> None:
    """Name the class of each image, with a finished run's model."""
    predictions = birt_engine.predict(run, images)
    if as_json:
        show_json(
            [
                {"path": path, "class": next(iter(probabilities)), "probabilities": probabilities}
                for path, probabilities in predictions
            ]
        )
        return
    from birt_tui.console.tables import table

    rows = []
    for path, probabilities in predictions:
        best, *others = (f"{name} {p:.1%}" for name, p in islice(probabilities.items(), top))
        rows.append([path, best, ", ".join(others)])
    show(table(["Image", "Class", "Next likeliest"], rows, text_columns=3))
