"""Opening a photo in the system's viewer."""

import os
from functools import partial
from typing import Any

from textual.app import App

from birt_engine import data
from birt_engine.common import printable
from birt_tui.app.background import in_background


def open_in_viewer(app: App[Any], file: str) -> None:
    async def view() -> None:
        if fault := await in_background(partial(_launch, os.path.abspath(file))):
            app.notify(printable(fault), severity="warning", markup=False)

    app.run_worker(view())


def _launch(file: str) -> str:
    """Only ever a picture, as a path can come from a model that someone else made."""
    import typer  # slow to import

    if not (data.is_picture(file) and os.path.isfile(file)):
        return f"There is no photo at {file}."
    return f"The system has no viewer that opens {file}." if typer.launch(file, wait=True) else ""
