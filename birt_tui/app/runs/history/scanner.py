"""Scans the runs folder, and reads again only the runs that may have changed."""

import gc
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from birt_engine import InputError, RunSummary
from birt_engine.common import runs_folder
from birt_engine.config import settings_of
from birt_engine.runs import LIVE_STATUSES, Annotations, Run, caveats_of, read_annotations
from birt_engine.studies.reports import distinct_names

_SETTLED_SECONDS = 3  # a younger folder may change again within its clock's last tick


@dataclass(eq=False)
class Entry:
    run: Run
    summary: RunSummary
    status: str  # the summary's, or what the queue knows better
    annotations: Annotations = field(default_factory=Annotations)
    fault: InputError | None = None  # why its annotations are missing
    name: str = ""  # with what tells it from other runs of the same name

    @classmethod
    def read(cls, path: Path) -> Self:
        run = Run(path)
        summary = run.summary()
        try:
            return cls(run, summary, summary.status, read_annotations(run))
        except InputError as error:
            return cls(run, summary, summary.status, fault=error)

    def __post_init__(self) -> None:
        self.caveats = caveats_of(self.run.preset)  # here, and not while a key waits

    @cached_property
    def settings(self) -> dict[str, Any]:
        return settings_of(self.run.preset)


@contextmanager
def _without_collection() -> Iterator[None]:
    """A thousand runs are so many new objects that the collector would walk them time and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class _Scanner:
    def __init__(self) -> None:
        self._settled: dict[str, tuple[float, Entry]] = {}
        self._named: list[tuple[str, str]] = []
        self._names: dict[str, str] = {}
        self._lock = threading.Lock()

    def scan(self) -> tuple[list[Entry], list[InputError]]:
        """Every run, and why any others cannot be read."""
        with self._lock, _without_collection():
            entries, unreadable = self._read()
            if (named := [(e.summary.id, e.summary.name) for e in entries]) != self._named:
                self._named, self._names = named, distinct_names(e.summary for e in entries)
        for entry in entries:
            entry.name = self._names.get(entry.summary.id, entry.summary.name)
        return entries, unreadable

    def _read(self) -> tuple[list[Entry], list[InputError]]:
        """Files are replaced by renaming, so a folder's time tells whether any has changed."""
        folders: dict[str, float] = {}
        with suppress(OSError), os.scandir(runs_folder()) as listing:
            for item in listing:
                with suppress(OSError):  # deleted meanwhile
                    if item.is_dir() and not item.name.startswith("."):
                        folders[item.path] = item.stat().st_mtime
        entries, unreadable, settled = [], [], {}
        for path, changed in folders.items():
            seen, entry = self._settled.get(path, (None, None))
            try:
                if entry is None or seen != changed:
                    entry = Entry.read(Path(path))
            except InputError as error:
                unreadable.append(error)
                continue
            entries.append(entry)
            is_old = time.time() - changed > _SETTLED_SECONDS
            if is_old and entry.summary.status not in LIVE_STATUSES:
                settled[path] = changed, entry
        self._settled = settled
        return entries, unreadable


scan_entries = _Scanner().scan  # the screens share what it has read
