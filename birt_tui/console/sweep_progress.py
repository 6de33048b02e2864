"""A sweep's progress on stderr: a line for each run that ends, and a bar or a periodic tally."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean
from typing import Self

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from birt_engine import InputError, RunSummary
from birt_engine.common import format_duration, format_percent, printable
from birt_engine.runs import Run, RunFollower
from birt_engine.studies.sweeps import SETTLED, summaries_of
from birt_tui.console.output import console, plain, tell
from birt_tui.console.progress import describe_progress

_READ_SECONDS = 1.0
_TALLY_SECONDS = 30.0
_UNDER_WAY = ("queued", "running", "paused")


def tally(summaries: Sequence[RunSummary]) -> str:
    counts = Counter(summary.status for summary in summaries)
    return ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))


def _describe_end(summary: RunSummary) -> str:
    outcome = summary.cause or ""
    if summary.status == "finished":
        outcome = (
            f"{format_percent(summary.last_accuracy)}% in {format_duration(summary.total_seconds)}"
        )
    return f"{summary.id}  {summary.name}: {summary.status}. {outcome}".strip()


class SweepProgress:
    """It reads the run folders, so it serves wherever the runs are trained."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = runs
        self._known = {summary.id: summary for summary in summaries_of(runs)}
        self._read_due = 0.0
        self._follower: RunFollower | None = None
        self._tally_due = time.monotonic() + _TALLY_SECONDS
        self._on_terminal = sys.stderr.isatty()
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            console=console(stderr=True),
            refresh_per_second=2,
            transient=True,
        )
        self._bar = self._progress.add_task("Starting", total=1)

    def __enter__(self) -> Self:
        if self._on_terminal:
            self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._read()
        if self._on_terminal:
            with suppress(OSError):  # the terminal may have hung up
                self._progress.stop()

    def poll(self) -> None:
        if time.monotonic() < self._read_due:
            return
        self._read_due = time.monotonic() + _READ_SECONDS
        self._read()
        summaries = list(self._known.values())
        done = fmean([1.0 if s.status in SETTLED else s.progress for s in summaries] or [1.0])
        description = tally(summaries) + self._loading()
        self._progress.update(self._bar, description=printable(description), completed=done)
        if not self._on_terminal and time.monotonic() >= self._tally_due:
            self._tally_due = time.monotonic() + _TALLY_SECONDS
            tell(f"[{done:4.0%}] {description}")

    def _loading(self) -> str:
        """What holds up the first run that has yet to train. Encoding can take hours."""
        starting = {s.id for s in self._known.values() if s.status == "running" and not s.progress}
        if not (run := next((run for run in self._runs if run.id in starting), None)):
            return ""
        if not (self._follower and self._follower.run is run):
            self._follower = RunFollower(run)
        with suppress(InputError):  # it may have been deleted just now
            self._follower.poll()
        history = self._follower.history
        return f": {describe_progress(history)}" if history.loading else ""

    def _read(self) -> None:
        unsettled = {id_ for id_, known in self._known.items() if known.status not in SETTLED}
        for summary in summaries_of(run for run in self._runs if run.id in unsettled):
            changed = summary.status != self._known[summary.id].status
            self._known[summary.id] = summary
            # A run that never began is in the closing tally, and needs no line.
            never_began = summary.status == "stopped" and not summary.hardware
            if changed and summary.status not in _UNDER_WAY and not never_began:
                self._say(_describe_end(summary))

    def _say(self, line: str) -> None:
        if self._on_terminal:
            with suppress(OSError):
                self._progress.console.print(plain(line))
        else:
            tell(line)
