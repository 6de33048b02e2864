"""The event log: one JSON object a line, only ever appended to or rewound.

Each line ends with the CRC-32 of what precedes it, so that a changed byte is noticed.
"""

import os
import zlib
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.runs.events import EVENT, Event
from birt_engine.runs.migrations import upgraded_event

_CHECKSUM = b',"crc":"%08x"}'
_CHECKSUM_KEY, _CHECKSUM_LENGTH = b',"crc":"', len(_CHECKSUM % 0)


def _line_of(event: Event) -> bytes:
    fields = event.model_dump_json().encode().removesuffix(b"}")
    return fields + _CHECKSUM % zlib.crc32(fields) + b"\n"


def _event_of(line: bytes, folder: Path) -> Event:
    fields, ending = line[:-_CHECKSUM_LENGTH], line[-_CHECKSUM_LENGTH:]
    if not ending.startswith(_CHECKSUM_KEY):
        line = upgraded_event(line, folder)
    elif ending != _CHECKSUM % zlib.crc32(fields):
        raise ValueError("wrong checksum")
    return EVENT.validate_json(line)


class LogWriter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("ab", buffering=0)
        self.rewind(path.read_bytes().rfind(b"\n") + 1)  # drop a torn last line

    def append(self, event: Event) -> None:
        line = _line_of(event)
        written = 0
        try:
            while written < len(line):
                written += self._file.write(line[written:])
        except OSError:
            self.rewind(self.length)  # a full disk must not leave half a line before the next
            raise
        self.length: int = self.length + len(line)

    def rewind(self, length: int) -> None:
        self._file.truncate(length)
        self.length = length

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


class NewEvents(NamedTuple):
    events: list[Event]
    rewound: bool  # the events start again from the log's beginning


class LogReader:
    """Reads what was appended since the last call, up to a torn last line."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._last_line = b""

    def read(self) -> NewEvents:
        try:
            with self._path.open("rb") as file:
                # Lines carry their time, so a log that was rewound and has regrown differs here.
                file.seek(self._offset - len(self._last_line))
                rewound = file.read(len(self._last_line)) != self._last_line
                start = 0 if rewound else self._offset
                file.seek(start)
                *lines, _torn = file.read().split(b"\n")
        except OSError as error:
            raise InputError(f"Cannot read {self._path}", f"{error.strerror}.") from error
        events = self._parse(lines, start)
        self._offset = start + sum(map(len, lines)) + len(lines)
        if lines or rewound:
            self._last_line = lines[-1] + b"\n" if lines else b""
        return NewEvents(events, rewound)

    def _parse(self, lines: list[bytes], start: int) -> list[Event]:
        events: list[Event] = []
        try:
            events.extend(map(_event_of, lines, repeat(self._path.parent)))
        except ValueError as error:
            number = self._path.read_bytes().count(b"\n", 0, start) + len(events) + 1
            raise InputError(
                f"Damaged event log {self._path}",
                f"Line {number} has been changed, or is not an event. If a later birt-tui wrote "
                "it, upgrade. Otherwise restore the file. An unfinished run also resumes from a "
                "checkpoint once you remove that line and all after it.",
            ) from error
        return events
