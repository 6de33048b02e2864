"""A headless run's progress on stderr: a bar on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Column

from birt_engine.common import format_duration, printable
from birt_engine.runs import EventSink, Run, RunHistory
from birt_engine.runs import events as ev
from birt_tui.console.output import console, plain, tell
from birt_tui.descriptions import describe_milestone, share_done

_PLAIN_LINE_SECONDS = 10.0


def describe_activity(history: RunHistory) -> str:
    if loading := history.loading:
        return loading.activity
    if history.prepared is None:
        return "Starting"
    tasks = len(history.prepared.tasks)
    activity = f"task {history.task + 1}/{tasks} {history.phase}" if tasks > 1 else history.phase
    has_epochs = history.phase in ("training", "fine-tuning")
    return f"{activity}, epoch {history.epoch + 1}" if has_epochs else activity


def describe_pace(history: RunHistory) -> str:
    if (seconds := history.seconds_left) is None:
        return ""
    left = f"{format_duration(seconds)} left"
    return left if history.loading else f"{history.images_per_second:,.0f} images/s, {left}"


def describe_progress(history: RunHistory) -> str:
    return ", ".join(filter(None, (describe_activity(history), describe_pace(history))))


def _milestone(event: ev.Event, run: Run) -> str | None:
    """A model's summary gives its accuracy and its warnings at once, so they are not said twice."""
    if run.record.model and isinstance(event, ev.Evaluated | ev.Noted):
        return None
    return describe_milestone(event, run.preset, run.id)


@contextmanager
def showing_progress(run: Run) -> Iterator[EventSink]:
    """The run's id is said as training starts, for whoever must resume it after a kill."""
    with _bar(run) if sys.stderr.isatty() else _lines(run) as sink:
        yield sink


@contextmanager
def _lines(run: Run) -> Iterator[EventSink]:
    history, began, due = RunHistory(), time.time(), 0.0

    def show(event: ev.Event) -> None:
        nonlocal due
        history.apply(event)
        if event.time < began:  # a resumed run's past
            return
        if milestone := _milestone(event, run):
            tell(milestone)
        elif isinstance(event, ev.Stepped | ev.Loading) and time.monotonic() >= due:
            due = time.monotonic() + _PLAIN_LINE_SECONDS
            tell(f"[{share_done(history):4.0%}] {describe_progress(history)}")

    yield show


@contextmanager
def _bar(run: Run) -> Iterator[EventSink]:
    history, began = RunHistory(), time.time()
    progress = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=None, table_column=Column(ratio=1)),
        TaskProgressColumn(),
        TextColumn("{task.fields[pace]}", markup=False),
        console=console(stderr=True),
        refresh_per_second=4,
        transient=True,
        expand=True,
    )
    bar = progress.add_task("Loading torch", total=1, pace="")

    def show(event: ev.Event) -> None:
        history.apply(event)
        progress.update(
            bar,
            description=printable(describe_activity(history)),
            completed=share_done(history),
            pace=describe_pace(history),
        )
        if event.time >= began and (milestone := _milestone(event, run)):
            with suppress(OSError):  # the terminal may have hung up
                progress.console.print(plain(milestone))

    progress.start()
    try:
        yield show
    finally:
        with suppress(OSError):
            progress.stop()
