"""Results go to stdout; progress and errors go to stderr."""

import json
import os
import sys
from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python
from rich.console import Console, RenderableType
from rich.text import Text

from birt_engine import InputError
from birt_engine.text import printable

FAILED_RUN = 1
BAD_INPUT = 2
AFTER_SIGNAL = 128
_PIPE_WIDTH = 250  # a file or a pipe has no edge to wrap at


def plain(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style)


def console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() or "COLUMNS" in os.environ else _PIPE_WIDTH
    return Console(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


def show(*renderables: RenderableType) -> None:
    """Print each with a blank line between."""
    stdout = console()
    for index, renderable in enumerate(renderables):
        if index:
            stdout.line()
        stdout.print(renderable)


def show_json(value: Any) -> None:
    print(json.dumps(to_jsonable_python(value), indent=2, allow_nan=False), flush=True)


def tell(line: str) -> None:
    """A line on stderr. Losing the terminal or the pipe must not end a run."""
    with suppress(OSError):
        print(printable(line), file=sys.stderr, flush=True)


def show_error(error: InputError, label: str = "Error") -> None:
    stderr = console(stderr=True)
    stderr.print(plain(f"{label}: {error.title}", "bold red"), soft_wrap=True)
    for line in error.message.split("\n"):
        stderr.print(plain(f"  {line}"), soft_wrap=True)
