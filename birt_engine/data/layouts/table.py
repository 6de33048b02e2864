"""What a survey finds: one table of images, and all that is doubtful about it."""

import json
import os
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.common.text import printable
from birt_engine.data.cache.unpacked_archives import UnpackedArchive

Split = Literal["train", "validation", "test"]
Setting = str | int | list[str]
_NAMED = 3
_LONGEST_NAME = 160
_MOST_FAULTS = 20


class Row(NamedTuple):
    file: str
    class_name: str
    split: Split
    domain: str | None = None


@dataclass(frozen=True)
class Reading:
    """One way to read a path, and the preset keys that pick it."""

    description: str
    settings: dict[str, Setting]
    taken: bool = False

    def __str__(self) -> str:
        keys = " ".join(f"{key}={_as_typed(value)}" for key, value in self.settings.items())
        return f"{keys} for {self.description}" + " (as now)" * self.taken


def _as_typed(value: Setting) -> str:
    """As it follows `--set KEY=` in a shell. A list of one needs no brackets."""
    if isinstance(value, list):
        is_plain = len(value) == 1 and not value[0].startswith(("[", "{", '"', "'"))
        value = value[0] if is_plain else json.dumps(value, ensure_ascii=False)
    return shlex.quote(str(value))


@dataclass(frozen=True)
class Doubt:
    """Readings that are all plausible. Setting the keys of any one settles it."""

    text: str
    readings: list[Reading]

    def __str__(self) -> str:
        return f"{self.text} Set {'; or '.join(map(str, self.readings))}."

    def offers(self, key: str) -> bool:
        return any(key in reading.settings for reading in self.readings)


@dataclass
class Survey:
    """With faults, the table must not be used. Its doubts may then hold the remedy."""

    path: str
    root: str  # the folder that was listed: `path`, or where its archive was unpacked
    rows: list[Row] = field(default_factory=list)
    class_names: list[str] = field(default_factory=list)  # of all splits, in their natural order
    split_names: dict[Split, str] = field(default_factory=dict)  # as the data calls them
    layout: list[str] = field(default_factory=list)  # how it was read, in a few phrases
    skipped: list[str] = field(default_factory=list)  # files that are not in the table
    excluded: list[str] = field(default_factory=list)  # those of them that data.exclude matches
    doubts: list[Doubt] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    archive: UnpackedArchive | None = field(default=None, compare=False)  # keeps `root` in place

    @property
    def cautions(self) -> list[str]:
        """The doubts and the warnings, as texts."""
        return [*map(str, self.doubts), *self.warnings]

    def relative(self, path: str) -> str:
        return readable(os.path.relpath(path, self.root))

    def some_files(self, paths: Collection[str]) -> str:
        return some(map(self.relative, paths), len(paths))

    def refuse(self, more_faults: Iterable[str] = ()) -> None:
        """Raise an InputError that lists the faults, if there is any."""
        if faults := [*self.faults, *more_faults]:
            listed = at_most(faults, "fault", _MOST_FAULTS)
            lines = [*(f"- {fault}" for fault in listed), *self.cautions]
            lines.append("Mend or remove these, or change data.path.")
            message = "\n".join(map(printable, lines))
            raise InputError(f"Cannot use the images in {self.path}", message)


def readable(name: str) -> str:
    """A file's name as valid text, whatever its bytes are."""
    return os.fsencode(name).decode(errors="backslashreplace")


def some(names: Iterable[str], count: int | None = None) -> str:
    """`ant, bee, cow and 4 more`. Given their `count`, only the first few names are read."""
    every = list(names if count is None else islice(names, _NAMED))
    more = (count or len(every)) - _NAMED
    return ", ".join(map(_shortened, every[:_NAMED])) + f" and {more:,} more" * (more > 0)


def _shortened(name: str) -> str:
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}"


def at_most(lines: Sequence[str], noun: str, most: int = _NAMED) -> list[str]:
    """The first lines, and one that counts the others, so that all fit on a screen."""
    if len(lines) <= most + 1:
        return list(lines)
    return [*lines[:most], f"And {counted(len(lines) - most, f'more such {noun}')}."]


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"
