"""A label file as a table, and which columns give the image, class, split, domain and group."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from birt_engine.common.text import counted, some
from birt_engine.config.schema.data import Data
from birt_engine.data.images.formats import is_picture
from birt_engine.data.layouts.groups import SUBJECT_HEADING, group_heading, stated_group
from birt_engine.data.layouts.image_index import ImageIndex
from birt_engine.data.layouts.label_file import Annotation, LabelFile, UnusableLabelsError
from birt_engine.data.layouts.names import NONE, split_of
from birt_engine.data.layouts.table import Ambiguity, Option

_CLASS_WORDS = "label|class|category|target|species|breed"
_CLASS_HEADING = re.compile(_CLASS_WORDS, re.IGNORECASE)
PLAIN_CLASS_HEADING = re.compile(
    rf"(.*\.)?({_CLASS_WORDS}|choice|(rectangle|polygon)label)(e?s)?(.?(name|text|id))?",
    re.IGNORECASE,
)
_SECOND_OPINION = re.compile(r"predict|draft", re.IGNORECASE)
_SPLIT_HEADING = re.compile(r"(data.?)?(split|set|subset|partition|usage|phase)", re.IGNORECASE)
_DOMAIN_HEADING = re.compile(r"domain|site|camera|style", re.IGNORECASE)
_MEASURE_HEADING = re.compile(r"width|height|size|bytes|date|time|score|conf", re.IGNORECASE)
_NUMBER = re.compile(r"[-+\d.,e]*\d[-+\d.,e]*|")
_YES, _NO = {"1", "1.0", "true", "yes"}, {"0", "0.0", "false", "no"}
_MOST_DOUBLE_ROWS = 0.2  # with more, columns of 0 and 1 are attributes and not classes
_BOX_COLUMNS = 4
_FEWEST_GROUPS = 5  # a column with fewer values, such as `group` or `session`, is an attribute
_MOST_OPTIONS = 5
FILE_HEADING = re.compile(r"file|image|img|path|photo|picture|^id$", re.IGNORECASE)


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


def values_of(cell: str) -> Sequence[str]:
    return cell.values if isinstance(cell, Several) else [cell]


class Table(NamedTuple):
    headings: list[str]  # empty texts, if the file has none
    rows: list[list[str]]  # all of one length
    file_column: int
    is_json: bool = False

    def column(self, index: int) -> list[str]:
        return [row[index] for row in self.rows]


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
        headed = any(FILE_HEADING.search(cell) for cell in cells[:3])
        is_exact = any(map(index.find, named))  # or else they are URLs, or foreign paths
        looks = 2 * (any(map(is_picture, named)) or (bool(named) and not is_exact)) + headed
        scores.append(ColumnScore(len(named), len(rows[0]) > 1, looks, is_exact, -number))
    return max(scores)


def annotations_of(table: Table, file: LabelFile) -> Iterator[Annotation]:
    columns, absent = _Columns(table, file.data), [None] * len(table.rows)
    file.may_lack_classes, file.unused_columns = columns.may_lack_classes, columns.free_names
    if len(options := columns.options) > 1:
        file.ambiguities.append(
            Ambiguity(f"Several columns of {file.name} could be the class.", options)
        )
    elif options:
        options.append(Option("no label file", {"data.labels": NONE}))
        file.ambiguities.append(Ambiguity(f"No column of {file.name} looks like a class.", options))
    classes = map(values_of, columns.classes or [""] * len(absent))
    others = (cells or absent for cells in (columns.splits, columns.domains, columns.groups))
    return map(Annotation, table.column(table.file_column), classes, *others)


class _Columns:
    """Each of `classes`, `splits`, `domains` and `groups` has a cell for each row, or is None."""

    def __init__(self, table: Table, data: Data) -> None:
        self._table, self._headings, self._data = table, table.headings, data
        numbers = (n for n in range(len(table.headings)) if n != table.file_column)
        self._free = {n: cells for n in numbers if any(cells := table.column(n))}  # not yet taken
        self.options: list[Option] = []  # if the column of classes is ambiguous
        self.may_lack_classes = False
        classes = self._take_chosen(data.label_column)
        self.splits = self._take_splits()
        self.domains = self._take_domains() if data.scenario == "domains" else None
        heading = group_heading(tuple(self._headings[n] for n in self._free), data.group) or ""
        number = next((n for n in self._free if heading and self._headings[n] == heading), -1)
        is_sure = bool(data.group or SUBJECT_HEADING.fullmatch(heading))
        subjects = self._free.pop(number, []) if is_sure else self._free.get(number, [])
        is_grouping = is_sure or len(set(subjects)) >= _FEWEST_GROUPS
        self.groups = list(
            map(cache(partial(stated_group, heading)), subjects if is_grouping else [])
        )
        self.classes = classes or self._one_hot() or self._likeliest()
        if not self.classes and subjects and not data.group:  # they may be what is told apart
            self.classes, self.options = subjects, [_option(heading, subjects, taken=True)]
        self.may_lack_classes |= self.classes is subjects and is_grouping

    @property
    def free_names(self) -> list[str]:
        return [str(self._name(number)) for number in self._free]

    def _name(self, number: int) -> str | int:
        return self._headings[number] or number + 1

    def _take_chosen(self, chosen: str | int | None) -> list[str] | None:
        if chosen is None or not self._free:
            return None
        for number in self._free:
            if chosen == number + 1 or str(chosen).casefold() == self._headings[number].casefold():
                return self._free.pop(number)
        known = ", ".join(self.free_names[:20])
        raise UnusableLabelsError(f"has no column {chosen} for data.label_column, but {known}")

    def _take_splits(self) -> list[str] | None:
        for number, cells in self._free.items():
            heading, values = self._headings[number], {cell.lower() for cell in set(cells)}
            by_values = all(map(split_of, values - {""})) and not _CLASS_HEADING.search(heading)
            if by_values or (_SPLIT_HEADING.fullmatch(heading) and len(values) > 1):
                return [cell.lower() for cell in self._free.pop(number)]
            is_flag = heading.lower()[:2] == "is" and values <= _YES | _NO
            if is_flag and (split := split_of(heading)):
                other = "test" if split == "train" else "train"
                return [split if cell.lower() in _YES else other for cell in self._free.pop(number)]
        return None

    def _take_domains(self) -> list[str] | None:
        headed = [number for number in self._free if _DOMAIN_HEADING.match(self._headings[number])]
        return self._free.pop(headed[0]) if headed else None

    def _plainly_headed(self) -> list[int]:
        return [n for n in self._free if PLAIN_CLASS_HEADING.fullmatch(self._headings[n])]

    def _one_hot(self) -> list[str] | None:
        """A column for each class, with a 1 in just one of them, but for a few rows."""
        spellings = _YES | _NO
        flags = [number for number, cells in self._free.items() if set(cells) <= spellings]
        if len(flags) < 2 or not all(self._headings[number] for number in flags):
            return None
        rows = self._table.rows
        classes = [Several.of([self._headings[n] for n in flags if row[n] in _YES]) for row in rows]
        doubles = sum(isinstance(name, Several) for name in classes)
        is_clean = not doubles and len(set(classes) - {""}) > 1
        rivals = [self._free[number] for number in self._plainly_headed()]
        if not is_clean:
            others = (cells for number, cells in self._free.items() if number not in flags)
            rivals += [cells for cells in others if _is_named(cells) and _is_varied(cells)]
        agree = all(same_grouping(zip(classes, cells, strict=True)) for cells in rivals)
        return classes if agree and doubles <= max(1, _MOST_DOUBLE_ROWS * len(rows)) else None

    def _candidates(self, named: Sequence[int]) -> list[int]:
        """Columns that are headed like classes, or else those whose values recur."""
        headed = [number for number in self._free if _CLASS_HEADING.search(self._headings[number])]
        plain = self._plainly_headed()
        varied = [number for number, cells in self._free.items() if _is_varied(cells)]
        if self._table.is_json:  # which is as often about sizes or captions
            return plain or headed or [n for n in varied if n in named or not self._headings[n]]
        is_serial = len(self._free) == 1 and not named and self._table.file_column > 0
        return headed or plain or varied or ([] if is_serial else list(named or self._free))

    def _likeliest(self) -> list[str] | None:
        """Names go before numbers, and the file's order decides the rest."""
        named = [number for number, cells in self._free.items() if _is_named(cells)]

        def rank(number: int) -> tuple[bool, bool, bool]:
            heading = self._headings[number]
            is_second = self._table.is_json and bool(_SECOND_OPINION.search(heading))
            return is_second, number not in named, heading.lower().endswith("_id")

        if not (ranked := sorted(self._candidates(named), key=rank)):
            return None
        best, cells = ranked[0], self._free[ranked[0]]
        is_headed = _CLASS_HEADING.search(self._headings[best])
        self.may_lack_classes = not (named or is_headed) and len(self._free) >= _BOX_COLUMNS
        if best in named and not self._headings[best] and len(ranked) - len(named) >= _BOX_COLUMNS:
            ranked = [number for number in ranked if number in named]  # a class, and then its box
        rivals = [
            n for n in ranked[1:] if not same_grouping(zip(cells, self._free[n], strict=True))
        ]
        if rivals or (not is_headed and self._is_unlikely(best)):
            self.options = [
                _option(self._name(n), self._free[n], n == best)
                for n in [best, *rivals][:_MOST_OPTIONS]
            ]
        return cells

    def _is_unlikely(self, number: int) -> bool:
        """It is headed like a measure, or the column that is headed like a class is empty."""
        is_headed = any(map(PLAIN_CLASS_HEADING.fullmatch, self._headings))
        return bool(_MEASURE_HEADING.search(self._headings[number])) or (
            is_headed and not self._plainly_headed()
        )


def _option(column: str | int, cells: Sequence[str], taken: bool) -> Option:
    names = list(dict.fromkeys(filter(None, cells)))
    description = f"{counted(len(names), 'class')}: {some(names)}"
    return Option(description, {"data.label_column": column}, taken)


def _is_named(cells: Sequence[str]) -> bool:
    return not all(map(_NUMBER.fullmatch, set(cells)))


def _is_varied(cells: Sequence[str]) -> bool:
    return 1 < len(set(cells)) < len(cells)


def same_grouping(pairs: Iterable[tuple[object, object]]) -> bool:
    """Whether two labellings differ only in what they call each class."""
    distinct = set(pairs)
    return len(distinct) == len({one for one, _ in distinct}) == len({o for _, o in distinct})
