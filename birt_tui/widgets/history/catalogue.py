"""All runs on disk, read again only where they may have changed."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from birt_engine import InputError, RunSummary
from birt_engine.paths import runs_folder
from birt_engine.preset.fields import settings_of
from birt_engine.preset.toml_text import format_value
from birt_engine.runs.folder import LIVE_STATUSES, Run

_SETTLED_SECONDS = 3  # a younger folder may change again within its clock's last tick


@dataclass(eq=False)
class Entry:
    run: Run
    summary: RunSummary
    status: str  # the summary's, or what the queue knows better

    @cached_property
    def _settings(self) -> dict[str, str]:
        return {key: format_value(v).lower() for key, v in settings_of(self.run.preset).items()}

    def matches(self, words: list[str]) -> bool:
        """Each word is part of what the table shows, or is a setting such as `epochs=5`."""
        summary, preset = self.summary, self.run.preset
        shown = (summary.id, summary.name, self.status, preset.method, preset.data.dataset)
        known = " ".join([*shown, summary.sweep or "", summary.sweep_variant or ""]).lower()
        return all(word in known or self._has_setting(word) for word in words)

    def _has_setting(self, word: str) -> bool:
        name, equals, value = word.partition("=")
        return bool(equals) and any(
            f".{key}".endswith(f".{name}") and setting == value
            for key, setting in self._settings.items()
        )


class Catalogue:
    def __init__(self) -> None:
        self._settled: dict[str, tuple[float, Entry]] = {}

    def scan(self) -> tuple[list[Entry], list[InputError]]:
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
                    run = Run(Path(path))
                    summary = run.summary()
                    entry = Entry(run, summary, summary.status)
            except InputError as error:
                unreadable.append(error)
                continue
            entries.append(entry)
            is_old = time.time() - changed > _SETTLED_SECONDS
            if is_old and entry.summary.status not in LIVE_STATUSES:
                settled[path] = changed, entry
        self._settled = settled
        return entries, unreadable
