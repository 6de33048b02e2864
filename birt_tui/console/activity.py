"""The progress of slow work that is not a run, on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from birt_tui.console.output import console, tell

_PLAIN_LINE_SECONDS = 10.0


@contextmanager
def showing_activity() -> Iterator[Callable[[str, int, int], None]]:
    """A bar on a terminal, and elsewhere a line now and then."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    bar = Progress(*columns, console=console(stderr=True), transient=True, refresh_per_second=4)
    task, due = bar.add_task("Loading", total=None), time.monotonic() + _PLAIN_LINE_SECONDS

    def draw(activity: str, done: int, total: int) -> None:
        if activity != bar.tasks[0].description:
            bar.reset(task, description=activity)
        bar.update(task, completed=done, total=total or None)

    def say(activity: str, done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _PLAIN_LINE_SECONDS
            tell(f"{activity} {done / total:.0%}" if total else activity)

    if sys.stderr.isatty():
        with bar:
            yield draw
    else:
        yield say
