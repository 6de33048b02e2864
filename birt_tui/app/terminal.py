"""Keeps other libraries' output off the app's screen, and survives the terminal closing."""

import io
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_STDERR = 2


class _Terminal(io.FileIO):
    """After a hang-up a write fails, which would end Textual's writer and block the app."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


@contextmanager
def reserving_terminal() -> Iterator[None]:
    """Textual draws on stderr. What native libraries write there waits until the app has closed."""
    original = sys.__stderr__
    terminal = io.BufferedWriter(_Terminal(os.dup(_STDERR), "w"))
    with io.TextIOWrapper(terminal, "utf-8", "replace") as screen, tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), _STDERR)
        sys.__stderr__ = screen  # type: ignore[misc]
        try:
            yield
        finally:
            sys.__stderr__ = original  # type: ignore[misc]
            with suppress(OSError):
                sys.stderr.flush()
            os.dup2(terminal.fileno(), _STDERR)
            held.seek(0)
            terminal.write(held.read())
