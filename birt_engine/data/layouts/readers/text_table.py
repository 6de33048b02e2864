"""CSV, TSV and list files: finding the separator, the headings and the column of images."""

import csv
import re
from collections.abc import Iterator, Sequence

from birt_engine.data.images.formats import is_picture
from birt_engine.data.layouts.columns import FILE_HEADING, Table, annotations_of, best_column
from birt_engine.data.layouts.image_index import ImageIndex
from birt_engine.data.layouts.label_file import (
    Annotation,
    LabelFile,
    UnusableLabelsError,
    sample_of,
)
from birt_engine.data.layouts.readers import Reader

_SEPARATORS = ("\t", ";", ",", " ")
_MOST_PADDING = 10
_NAME_THEN_REST = re.compile(r"(.*?\.[A-Za-z]\w{1,3})(?:\s+(.*))?")


def read(file: LabelFile) -> Iterator[Annotation]:
    # The lines keep their ends, as a line break can be inside a quoted cell.
    index, lines = (
        file.index,
        [f"{line}\n" for line in re.split(r"\r\n?|\n", file.text) if line.strip()],
    )
    try:
        scores = {s: best_column(_cells(sample_of(lines), s), index) for s in _SEPARATORS}
        separator = max(scores, key=lambda s: scores[s][:2])
        rows = _cells(lines, separator)
    except csv.Error as error:
        raise UnusableLabelsError(f"cannot be read: {error}") from error
    if not scores[separator].images:
        example = f", as in its line {lines[-1].strip()[:80]!r}" if lines else ""
        raise UnusableLabelsError(f"names none of the images{example}")
    return annotations_of(_with_headings(rows, scores[separator].column, index), file)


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


def _with_headings(rows: list[list[str]], column: int, index: ImageIndex) -> Table:
    """Titles may stand above the headings, and rows of missing images below them."""
    start = next(
        n for n, row in enumerate(rows) if is_picture(row[column]) or index.knows(row[column])
    )
    above = [n for n in range(start) if sum(map(bool, rows[n])) >= min(2, len(rows[n]))]
    headed = [n for n in above if FILE_HEADING.search(rows[n][column])]
    if not above:
        return Table([""] * len(rows[0]), rows[start:], column)
    heading = max(headed or above, key=lambda n: (not re.search(r"\d", rows[n][column]), n))
    return Table(rows[heading], rows[heading + 1 :], column)


READER = Reader("", (".csv", ".tsv", ".txt", ".lst", ".list"), read, is_general=True)
