"""The writing side of a run: events go to the log, the history, the summary and the caller."""

import time
from collections.abc import Callable
from contextlib import closing, suppress

from birt_engine.common.files import remove, replace_text
from birt_engine.runs import events as ev
from birt_engine.runs.event_log import LogReader, LogWriter
from birt_engine.runs.folder import Run
from birt_engine.runs.heartbeat import claim
from birt_engine.runs.history import RunHistory
from birt_engine.runs.summary import RunSummary, collect_results

EventSink = Callable[[ev.Event], None]
SUMMARY_SECONDS = 3.0


class Recorder:
    """Only the holder of the run's claim may make one."""

    def __init__(self, run: Run, sink: EventSink | None = None) -> None:
        self.run = run
        self.history = RunHistory(LogReader(run.events_path).read().events)
        self.log = LogWriter(run.events_path)
        self.opened = time.monotonic()
        self._sink = sink
        self._summary_due = 0.0

    def emit(self, event: ev.Event) -> None:
        self.log.append(event)
        self.history.apply(event)
        if isinstance(event, ev.StatusChanged) or time.monotonic() >= self._summary_due:
            self.write_summary()
        if self._sink:
            self._sink(event)

    def rewind(self, length: int) -> list[ev.Event]:
        """Cut the log back to `length` bytes, and give the events that remain."""
        self.log.rewind(length)
        events = LogReader(self.run.events_path).read().events
        self.history = RunHistory(events)
        self._summary_due = 0.0
        return events

    def replay(self, events: list[ev.Event]) -> None:
        """Tell the caller what happened before, so that it can fold the whole history."""
        if self._sink:
            for event in events:
                self._sink(event)

    def end(self, status: ev.Status, cause: str | None = None) -> RunSummary:
        """The caller learns how the run ended even when the disk takes no more."""
        event = ev.StatusChanged(status=status, cause=cause)
        with suppress(OSError):
            self._log_ending(event)
        return self._announce_ending(event)

    def finish(self) -> RunSummary:
        """The checkpoints go next, so this ending counts only once it is on the disk."""
        event = ev.StatusChanged(status="finished")
        self._log_ending(event)
        return self._announce_ending(event)

    def _log_ending(self, event: ev.StatusChanged) -> None:
        # This frees room on a full disk, and a kill cannot leave a summary that the log belies.
        remove(self.run.summary_path)
        self.log.append(event)
        self.log.sync()

    def _announce_ending(self, event: ev.StatusChanged) -> RunSummary:
        self.history.apply(event)
        with suppress(OSError):
            self.write_summary()
        if self._sink:
            self._sink(event)
        return self.summary()

    def summary(self) -> RunSummary:
        return self.run.summarise(collect_results(self.run.preset, self.history))

    def close(self) -> None:
        self.log.close()

    def write_summary(self) -> None:
        replace_text(self.run.summary_path, self.summary().model_dump_json(indent=1))
        self._summary_due = time.monotonic() + SUMMARY_SECONDS


def set_status(run: Run, status: ev.Status, cause: str | None = None) -> None:
    """Mark a run that nobody is training, as when it joins or leaves a queue."""
    with claim(run.path), closing(Recorder(run)) as recorder:
        recorder.end(status, cause)
