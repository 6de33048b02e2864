"""A label file as cells: its separator, its heading and the column that names the images."""

import csv
import logging
import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from birt_engine.data.images.formats import is_picture
from birt_engine.data.layouts.image_index import ImageIndex

_SEPARATORS = ("\t", ";", ",", " ")
_SAMPLE = 200
_MOST_PADDING = 10
_NAME_THEN_REST = re.compile(r"(.*?\.[A-Za-z]\w{1,3})(?:\s+(.*))?")
_FILE_HEADING = re.compile(r"file|image|img|path|photo|picture|^id$", re.IGNORECASE)
Item = TypeVar("Item")


class UnusableLabelsError(Exception):
    """Its text completes a sentence that starts with the file's name."""


class Several(str):
    """A cell with more than one value, such as the classes of an image that has two."""

    values: Sequence[str]

    @classmethod
    def of(cls, values: Sequence[str]) -> str:
        """A plain text, unless the values are several."""
        if len(values) < 2:
            return "".join(values)
        cell = cls(" + ".join(values))
        cell.values = values
        return cell


class Sheet(NamedTuple):
    headings: list[str]  # empty texts, if the file has none
    rows: list[list[str]]  # all of one length
    file_column: int
    is_json: bool = False

    def column(self, index: int) -> list[str]:
        return [row[index] for row in self.rows]


def read_text(path: str) -> tuple[str, str]:
    """The text, and its encoding: that of a byte-order mark, or UTF-8, or else Excel's."""
    # A statistical detector would mistake some valid UTF-8, as labels hold few distinct letters.
    from bs4 import UnicodeDammit

    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a named pipe would wait for ever
            raise UnusableLabelsError("is not a regular file")
        contents = Path(path).read_bytes()
    except OSError as error:
        raise UnusableLabelsError(f"cannot be read: {error.strerror}") from error
    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it complains of an empty file
    decoded = UnicodeDammit(contents, user_encodings=["utf-8", "windows-1252"])
    return decoded.unicode_markup or "", decoded.original_encoding or "utf-8"


def sample_of(items: Sequence[Item]) -> list[Item]:
    return [*items[:_SAMPLE], *items[_SAMPLE :: len(items) // _SAMPLE + 1]]


def text_sheet(text: str, index: ImageIndex, keeps_line_breaks: bool) -> Sheet:
    """Of a CSV, TSV or list file. A line break can be inside a quoted cell."""
    end = "\n" * keeps_line_breaks
    lines = [line + end for line in re.split(r"\r\n?|\n", text) if line.strip()]
    try:
        scores = {s: best_column(_cells(sample_of(lines), s), index) for s in _SEPARATORS}
        separator = max(scores, key=lambda s: scores[s][:2])
        rows = _cells(lines, separator)
    except csv.Error as error:
        raise UnusableLabelsError(f"cannot be read: {error}") from error
    if not scores[separator].images:
        example = f", as in its line {lines[-1].strip()[:80]!r}" if lines else ""
        raise UnusableLabelsError(f"names none of the images{example}")
    return _with_headings(rows, scores[separator].column, index)


def _cells(lines: Sequence[str], separator: str) -> list[list[str]]:
    if separator == " ":
        rows = list(map(_words, lines))
        if len({len(row) for row in rows[1:]}) > 1:  # so the classes' names hold spaces
            rows = [[row[0], " ".join(row[1:])] for row in rows]
    else:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [cells for row in reader if any(cells := [cell.strip() for cell in row])]
    lengths = list(map(len, rows)) or [0]
    # One endless row must not widen all the others.
    width = min(max(lengths), _MOST_PADDING * sum(lengths) // len(lengths))
    return [(row + [""] * (width - len(row)))[:width] for row in rows]


def _words(line: str) -> list[str]:
    """A file's name may hold spaces, so it runs to its ending."""
    if match := _NAME_THEN_REST.fullmatch(line.strip()):
        return [match[1], *(match[2] or "").split()]
    return line.split()


class ColumnScore(NamedTuple):
    """Sorts by how likely the column is to be the one of images."""

    images: int = 0  # that it names
    has_neighbours: bool = False
    looks: int = 0  # row numbers can name images too, so endings and the heading break a tie
    is_exact: bool = False
    earliness: int = 0

    @property
    def column(self) -> int:
        return -self.earliness


def best_column(rows: Sequence[Sequence[str]], index: ImageIndex) -> ColumnScore:
    scores = [ColumnScore()]
    for number, cells in enumerate(zip(*rows, strict=True)):
        named = set(filter(index.knows, set(cells)))
        headed = any(_FILE_HEADING.search(cell) for cell in cells[:3])
        is_exact = any(map(index.find, named))  # or else they are URLs, or foreign paths
        looks = 2 * (any(map(is_picture, named)) or (bool(named) and not is_exact)) + headed
        scores.append(ColumnScore(len(named), len(rows[0]) > 1, looks, is_exact, -number))
    return max(scores)


def _with_headings(rows: list[list[str]], column: int, index: ImageIndex) -> Sheet:
    """Titles may stand above the headings, and rows of missing images below them."""
    start = next(
        n for n, row in enumerate(rows) if is_picture(row[column]) or index.knows(row[column])
    )
    above = [n for n in range(start) if sum(map(bool, rows[n])) >= min(2, len(rows[n]))]
    headed = [n for n in above if _FILE_HEADING.search(rows[n][column])]
    if not above:
        return Sheet([""] * len(rows[0]), rows[start:], column)
    heading = max(headed or above, key=lambda n: (not re.search(r"\d", rows[n][column]), n))
    return Sheet(rows[heading], rows[heading + 1 :], column)
