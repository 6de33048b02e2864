"""A label file as cells: its separator, its heading and the column that names the images."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from birt_engine.data.formats import is_picture
from birt_engine.data.survey.image_index import ImageIndex

_SEPARATORS = ("\t", ";", ",", " ")
_SAMPLE = 200
_NAME_THEN_REST = re.compile(r"(.*?\.[A-Za-z]\w{1,3})(?:\s+(.*))?")
_FILE_HEADING = re.compile(r"file|image|img|path|photo|picture|^id$", re.IGNORECASE)


class UnusableLabelsError(Exception):
    """Its text completes a sentence that starts with the file's name."""


class Sheet(NamedTuple):
    headings: list[str]  # empty texts, if the file has none
    rows: list[list[str]]  # all of one length
    file_column: int

    def column(self, index: int) -> list[str]:
        return [row[index] for row in self.rows]


def read_sheet(path: str, index: ImageIndex) -> Sheet:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise UnicodeError
        lines = [line for line in text.split("\n") if line.strip()]
        sample = lines[:_SAMPLE] + lines[_SAMPLE :: len(lines) // _SAMPLE + 1]
        scores = {s: max(_column_scores(_cells(sample, s), index)) for s in _SEPARATORS}
        separator = max(scores, key=lambda s: scores[s][:2])
        rows = _cells(lines, separator)
    except UnicodeError as error:
        raise UnusableLabelsError("is not UTF-8 text; save it as CSV UTF-8") from error
    except (OSError, csv.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise UnusableLabelsError(f"cannot be read: {cause}") from error
    named, _, _, column = scores[separator]
    if not named:
        example = f", as in its line {lines[-1][:80]!r}" if lines else ""
        raise UnusableLabelsError(f"names none of the images{example}")
    return _with_headings(rows, -column, index)


def _cells(lines: Sequence[str], separator: str) -> list[list[str]]:
    if separator == " ":
        rows = list(map(_words, lines))
        if len({len(row) for row in rows[1:]}) > 1:  # so the classes' names hold spaces
            rows = [[row[0], " ".join(row[1:])] for row in rows]
    else:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [cells for row in reader if any(cells := [cell.strip() for cell in row])]
    width = max(map(len, rows), default=0)
    return [row + [""] * (width - len(row)) for row in rows]


def _words(line: str) -> list[str]:
    """A file's name may hold spaces, so it runs to its ending."""
    if match := _NAME_THEN_REST.fullmatch(line.strip()):
        return [match[1], *(match[2] or "").split()]
    return line.split()


def _column_scores(rows: list[list[str]], index: ImageIndex) -> Iterator[tuple[int, int, int, int]]:
    """The best column names most images. Row numbers can too, so its heading breaks a tie."""
    yield 0, 0, 0, 0
    for number, cells in enumerate(zip(*rows, strict=True)):
        named = {cell for cell in set(cells) if index.find(cell)}
        headed = any(_FILE_HEADING.search(cell) for cell in cells[:3])
        yield len(named), len(rows[0]) > 1, 2 * any(map(is_picture, named)) + headed, -number


def _with_headings(rows: list[list[str]], column: int, index: ImageIndex) -> Sheet:
    """Titles may stand above the headings, and rows of missing images below them."""
    start = next(
        n for n, row in enumerate(rows) if is_picture(row[column]) or index.find(row[column])
    )
    above = [n for n in range(start) if sum(map(bool, rows[n])) >= min(2, len(rows[n]))]
    headed = [n for n in above if _FILE_HEADING.search(rows[n][column])]
    if not above:
        return Sheet([""] * len(rows[0]), rows[start:], column)
    heading = max(headed or above, key=lambda n: (not re.search(r"\d", rows[n][column]), n))
    return Sheet(rows[heading], rows[heading + 1 :], column)
