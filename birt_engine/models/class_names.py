"""Matching the class names in a lesson's folder with those that a run already knows."""

import os
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.common.text import some
from birt_engine.data.layouts.names import readable, spelling, tidy

_MOST_LETTERS = 200
_DATE = re.compile(r"(mon|tues|wednes|thurs|fri|satur|sun)day|\d{4}[-_.]\d\d[-_.]\d\d.*", re.I)


class Naming(NamedTuple):
    aliases: dict[str, str]  # from a name in a folder to the class that it stands for
    doubtful: dict[str, str]  # from a name in the folder to a known class that it resembles

    def refuse_doubts(self) -> None:
        if doubts := [
            f"{name!r} is like the known {like!r}" for name, like in self.doubtful.items()
        ]:
            name, like = next(iter(self.doubtful.items()))
            raise InputError(
                "Are these the same classes?",
                f"{some(doubts)}. Rename the folder, or say so with "
                f"--as {shlex.quote(f'{name}={like}')}. "
                f"--as {shlex.quote(f'{name}={name}')} makes it a new class.",
            )


def match_names(
    found: Sequence[str],
    known: Collection[str],
    given: Mapping[str, str],
    remembered: Mapping[str, str],
) -> Naming:
    """`given` are this lesson's aliases, and `remembered` those of earlier ones."""
    if strays := [name for name in given if name not in found]:
        raise InputError(f"No class {strays[0]} among the images", f"They have {some(found)}.")
    alike = {spelling(name): name for name in known}
    for name, meant in given.items():
        if meant not in (name, *known) and (
            like := alike.get(spelling(name)) or near(meant, known)
        ):
            raise InputError(
                f"No class {meant}",
                f"Did you mean --as {shlex.quote(f'{name}={like}')}? "
                f"For a new class, name the folder {meant}.",
            )
    aliases = {**remembered, **{name: checked_name(meant) for name, meant in given.items()}}
    unsettled = (name for name in found if name not in known and name not in aliases)
    return Naming(aliases, {n: alike[spelling(n)] for n in unsettled if spelling(n) in alike})


def checked_name(name: str) -> str:
    """A class's name as a user typed it."""
    if not 1 <= len(tidied := tidy(readable(name).strip())) <= _MOST_LETTERS:
        raise InputError(
            f"A class cannot be named {name!r}", f"It takes 1 to {_MOST_LETTERS} letters."
        )
    return tidied


def near(name: str, known: Collection[str]) -> str | None:
    """The known class of which this looks like a misspelling. Numbers tell classes apart."""
    numbers = re.findall(r"[1-9]\d*", name)
    alike = {spelling(k): k for k in known if re.findall(r"[1-9]\d*", k) == numbers}
    swapped = [each for each in alike if sorted(each) == sorted(spelling(name))]
    close = get_close_matches(spelling(name), alike, n=1, cutoff=0.9) or swapped
    return alike[close[0]] if close else None


def other_reading(
    path: str | Path, found: Sequence[str], known: Collection[str], is_settled: bool
) -> list[str]:
    """A note, if the subfolders may be batches of one class. Where that is likely, a refusal."""
    own = os.path.basename(os.path.abspath(path))
    if own in found or not os.path.isdir(os.path.join(path, found[0])) or set(found) & set(known):
        return []
    readings = (
        f"Its subfolders can be the classes {some(found)}, with --set data.classes=top; or they "
        f"can all hold one class, with --class {shlex.quote(own)}."
    )
    is_likely = spelling(own) in map(spelling, known) or all(map(_DATE.fullmatch, found))
    if is_likely and not is_settled:
        raise InputError(f"What are the classes in {path}?", readings)
    return [
        f"The subfolders are the classes. If they all hold one, use --class {shlex.quote(own)}."
    ]
