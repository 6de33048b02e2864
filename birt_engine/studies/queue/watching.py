"""What the queue holds now, and how long it will take."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from birt_engine.common.errors import InputError
from birt_engine.runs.folder import Run, RunFollower
from birt_engine.runs.history import RunHistory
from birt_engine.runs.lookup import newest_runs
from birt_engine.runs.summary import RunSummary
from birt_engine.studies.queue.state import Entry, Queue, queue_stamp, read_queue, revive
from birt_engine.studies.sweeps.statuses import summaries_of

_TELLING_SHARE, _TELLING_SECONDS = 0.1, 30  # before either, a run's pace says little
_RECENT_RUNS, _RECENT_SECONDS = 50, 7 * 24 * 3600


@dataclass(eq=False)
class Row:
    """A run that trains or waits."""

    run: Run
    status: str  # running, pausing, paused, stopping or queued
    device: str | None  # None while it waits
    history: RunHistory | None  # None while it waits
    seconds_left: float | None = None  # of its own encoding and training
    ends_in: float | None = None  # with its wait
    is_blocked: bool = False  # whether it waits for another run to end

    @property
    def id(self) -> str:
        return self.run.id

    @property
    def name(self) -> str:
        return self.run.record.name

    @property
    def sweep(self) -> str | None:
        return self.run.record.sweep


def list_queue() -> list[Row]:
    """The runs that train on this machine, and then those that wait, in order."""
    return Watcher().poll()


def recent_runs() -> list[RunSummary]:
    """The few that changed last, if they did within a week. The rest of the history is not read."""
    with suppress(OSError):  # one was deleted meanwhile
        since = time.time() - _RECENT_SECONDS
        return summaries_of(r for r in newest_runs(_RECENT_RUNS) if r.path.stat().st_mtime > since)
    return []


class Watcher:
    """It reads again only what has changed, so it can be polled several times a second."""

    def __init__(self) -> None:
        self._queue = Queue()
        self._stamp: object = None
        self._runs: dict[Path, tuple[float, Run]] = {}  # with when their folders last changed
        self._followers: dict[Path, RunFollower] = {}

    def poll(self) -> list[Row]:
        revive(self._read())
        entries = sorted(self._read().entries, key=lambda entry: entry.owner is None)
        pairs = []
        for entry in entries:
            with suppress(InputError, OSError):  # a deleted run leaves the queue at its turn
                pairs.append((entry, self._row(entry)))
        self._runs = {entry.path: self._runs[entry.path] for entry, _ in pairs}
        taken = {entry.path for entry in entries if entry.owner}
        self._followers = {path: f for path, f in self._followers.items() if path in taken}
        _estimate_seconds(pairs, self._queue)
        _estimate_ends(pairs)
        return [row for _, row in pairs]

    def _read(self) -> Queue:
        if (stamp := queue_stamp()) != self._stamp:
            self._queue, self._stamp = read_queue(), stamp
        return self._queue

    def _row(self, entry: Entry) -> Row:
        changed = entry.path.stat().st_mtime
        if self._runs.get(entry.path, (None,))[0] != changed:
            self._runs[entry.path] = changed, Run(entry.path)
        run = self._runs[entry.path][1]
        if entry.owner is None:
            return Row(run, "paused" if entry.request else "queued", None, None)
        follower = self._followers.setdefault(entry.path, RunFollower(run))
        follower.poll()
        pausing = "paused" if follower.history.status == "paused" else "pausing"
        status = {None: "running", "stop": "stopping", "pause": pausing}[entry.request]
        return Row(run, status, entry.device, follower.history)


def _estimate_seconds(pairs: list[tuple[Entry, Row]], queue: Queue) -> None:
    """A run takes as long as another seed of it did. Until one has, the forecast serves."""
    measured = {}
    for entry, row in pairs:
        if (history := row.history) and history.training_seconds_left is not None:
            row.seconds_left = history.training_seconds_left
            is_telling = history.progress >= _TELLING_SHARE or history.seconds >= _TELLING_SECONDS
            if is_telling and history.progress:
                measured[entry.experiment] = history.seconds / history.progress
    measured |= queue.measured
    errors = [measured[key] / queue.forecast[key] for key in measured.keys() & queue.forecast]
    correction = median(errors or [1.0])
    seconds = {key: correction * forecast for key, forecast in queue.forecast.items()} | measured
    for (entry, row), wait in zip(pairs, _seconds_before_training(pairs), strict=True):
        if row.seconds_left is None and entry.experiment and entry.experiment in seconds:
            row.seconds_left = wait + seconds[entry.experiment] * (1 - entry.progress)


def _seconds_before_training(pairs: list[tuple[Entry, Row]]) -> Iterator[float]:
    """Of the runs that share encoded images, only the first to have its turn encodes them."""
    encoded: set[str] = set()
    for entry, row in pairs:
        if entry.progress or (row.history and row.history.prepared):
            yield 0.0
        elif row.history and row.history.seconds_left:
            yield row.history.seconds_left
        else:
            yield 0.0 if entry.encoding in encoded else entry.encoding_seconds
        if entry.owner or entry.wants_a_turn:
            encoded.add(entry.encoding)


def _estimate_ends(pairs: list[tuple[Entry, Row]]) -> None:
    """Play the queue forward: each run takes the place that becomes free first."""
    ends: dict[str, list[float]] = {}  # of the runs on each device
    for entry, row in pairs:
        if not (entry.owner or entry.wants_a_turn):
            continue
        starts = {
            name: min(ends[name]) if len(ends.setdefault(name, [])) >= room else 0.0
            for name, room in entry.capacity.items()
        }
        device = entry.device or min(starts, key=starts.__getitem__)
        start = 0.0 if entry.owner else starts[device]
        if not entry.owner and len(ends[device]) >= entry.capacity[device]:
            ends[device].remove(start)
            row.is_blocked = True
        # Nobody knows when a paused run will give up its device.
        end = math.inf if entry.request == "pause" else start + (row.seconds_left or 0.0)
        ends[device].append(end)
        row.ends_in = None if row.seconds_left is None or end == math.inf else end
