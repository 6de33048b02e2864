"""What a survey finds: one table of images, and all that is ambiguous or wrong about it."""

import json
import os
import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.common.text import at_most, printable, some
from birt_engine.data.layouts.names import Split, readable

Setting = str | int | list[str]
_MOST_FAULTS = 20


class Row(NamedTuple):
    file: str
    class_name: str
    split: Split
    domain: str | None = None
    group: str | None = None  # shared by related images; None if it has no relative


@dataclass(frozen=True)
class Option:
    """One way to read a path, and the preset keys that pick it."""

    description: str
    settings: dict[str, Setting]
    taken: bool = False

    def __str__(self) -> str:
        keys = " ".join(f"{key}={_as_typed(value)}" for key, value in self.settings.items())
        return f"{keys} for {self.description}{' (as now)' if self.taken else ''}"


def _as_typed(value: Setting) -> str:
    """As it follows `--set KEY=` in a shell. A list of one needs no brackets."""
    if isinstance(value, list):
        is_plain = len(value) == 1 and not value[0].startswith(("[", "{", '"', "'"))
        value = value[0] if is_plain else json.dumps(value, ensure_ascii=False)
    return shlex.quote(str(value))


@dataclass(frozen=True)
class Ambiguity:
    """Ways to read a path that are all plausible. Setting the keys of any one settles it."""

    text: str
    options: list[Option]

    def __str__(self) -> str:
        return f"{self.text} Set {'; or '.join(map(str, self.options))}."

    def offers(self, key: str) -> bool:
        return any(key in option.settings for option in self.options)


@dataclass
class Survey:
    """With faults, the table must not be used. Its ambiguities may then hold the remedy."""

    path: str
    root: str  # the folder or archive to which the names in messages are relative
    rows: list[Row] = field(default_factory=list)
    class_names: list[str] = field(default_factory=list)  # of all splits, in their natural order
    split_names: dict[Split, str] = field(default_factory=dict)  # as the data calls them
    layout: list[str] = field(default_factory=list)  # how it was read, in a few phrases
    skipped: list[str] = field(default_factory=list)  # files that are not in the table
    excluded: list[str] = field(default_factory=list)  # those of them that data.exclude matches
    ambiguities: list[Ambiguity] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[str]:
        return [row.file for row in self.rows]

    @property
    def cautions(self) -> list[str]:
        """The ambiguities and the warnings, as texts."""
        return [*map(str, self.ambiguities), *self.warnings]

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
