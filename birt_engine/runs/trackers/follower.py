"""Copying one run's event log to one tracker while it grows.

A resumed run repeats the steps since its checkpoint. A file holds the place of the last point
that was sent, so that each is sent once.
"""

import hashlib
import os
import threading
from collections.abc import Iterator

from filelock import FileLock
from pydantic import BaseModel

from birt_engine.common.files import replace_text
from birt_engine.common.paths import trackers_folder
from birt_engine.runs.folder import Run, RunFollower
from birt_engine.runs.trackers.base import Tracker, tracker_named
from birt_engine.runs.trackers.points import Point, points_of

_POLL_SECONDS = 1.0
_POINTS_AT_ONCE = 200


class Progress(BaseModel):
    id: str | None = None  # of the tracked run
    sent: int = 0
    place: tuple[int, int] = (0, 0)  # the last point's step, and its number within that step
    finished: bool = False


class Follower:
    def __init__(self, run: Run, name: str) -> None:
        self._run, self._kind, self._folder = run, tracker_named(name), trackers_folder() / name
        destination = ascii([os.environ.get(variable) for variable in self._kind.destination])
        digest = hashlib.sha256(destination.encode()).hexdigest()[:8]
        self._path = self._folder / "progress" / f"{run.id}-{digest}.json"
        self._progress = Progress()
        self._tracker: Tracker | None = None

    def follow(self, ended: threading.Event) -> None:
        """Until the run has `ended`, and all of its log is sent."""
        with FileLock(self._path.with_suffix(".lock")):  # the last follower may still be sending
            if self._path.exists():
                self._progress = Progress.model_validate_json(self._path.read_bytes())
            if self._progress.finished:
                return
            for batch in self._unsent_points(ended):
                self._open().log(list(batch.values()), self._progress.sent)
                self._progress.sent += len(batch)
                self._progress.place = max(batch)
                self._save()
            if self._progress.id:  # a run that was refused leaves nothing behind
                summary = self._run.summary()
                self._open().close(summary)
                self._progress.finished = summary.status == "finished"
                self._save()

    def _unsent_points(self, ended: threading.Event) -> Iterator[dict[tuple[int, int], Point]]:
        """In batches, by their places."""
        log = RunFollower(self._run)
        history, read, place = log.history, 0, (0, 0)
        is_last = False
        while not is_last:
            is_last = ended.wait(_POLL_SECONDS)
            log.poll()
            if log.history is not history:  # the log was rewound
                history, read, place = log.history, 0, (0, 0)
            batch = {}
            for point in points_of(history, read):
                place = point.step, place[1] + 1 if point.step == place[0] else 1
                if place > self._progress.place:
                    batch[place] = point
                if len(batch) == _POINTS_AT_ONCE:
                    yield batch
                    batch = {}
            if batch:
                yield batch
            read = len(history.timeline)

    def _open(self) -> Tracker:
        if self._tracker is None:
            self._tracker = self._kind(self._run.record, self._folder, self._progress.id)
            self._progress.id = self._tracker.id
            self._save()
        return self._tracker

    def _save(self) -> None:
        replace_text(self._path, self._progress.model_dump_json())
