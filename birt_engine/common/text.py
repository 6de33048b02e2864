"""Formats users' text, sizes, durations and percentages for display."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import islice

_NAMED = 3
_LONGEST_NAME = 160
_UNPRINTABLE_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
_DIRECTION_CONTROLS = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def printable(text: str) -> str:
    """Spells out control characters, which could drive the terminal, or break or reorder a line."""
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if _is_control(char) else char for char in text)


def _is_control(char: str) -> bool:
    return char in _DIRECTION_CONTROLS or unicodedata.category(char) in _UNPRINTABLE_CATEGORIES


def encodable(text: str) -> str:
    """Spells out the bytes of a file's name that are not UTF-8, which JSON and HTML cannot hold."""
    return text.encode(errors="backslashreplace").decode()


def counted(count: int, noun: str) -> str:
    """`1 class`, `1,200 classes`."""
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def some(names: Iterable[str], count: int | None = None) -> str:
    """`ant, bee, cow and 4 more`. Given their `count`, only the first few names are read."""
    every = list(names if count is None else islice(names, _NAMED))
    named, more = ", ".join(map(_shortened, every[:_NAMED])), (count or len(every)) - _NAMED
    return f"{named} and {more:,} more" if more > 0 else named


def _shortened(name: str) -> str:
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}"


def at_most(lines: Sequence[str], noun: str, most: int = _NAMED) -> list[str]:
    """The first lines, and one that counts the others, so that all fit on a screen."""
    if len(lines) <= most + 1:
        return list(lines)
    return [*lines[:most], f"And {counted(len(lines) - most, f'more such {noun}')}."]


def format_bytes(count: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count:.0f} B"


def format_duration(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


def format_percent(value: float | None) -> str:
    return "–" if value is None else f"{value:z.2f}"


def slug(text: str) -> str:
    """Safe to type in a shell, and as a part of a file's name."""
    return re.sub(r"[^A-Za-z0-9_.]+", "-", text)[:80].strip("-.") or "sweep"
