"""Which columns of a label file give the class, the split and the domain."""

import re
from collections.abc import Iterable, Sequence

from birt_engine.config.schema.data import Data
from birt_engine.data.layouts.sheets import Several, Sheet, UnusableLabelsError
from birt_engine.data.layouts.split_names import split_of
from birt_engine.data.layouts.table import Reading, counted, some

_CLASS_WORDS = "label|class|category|target|species|breed"
_CLASS_HEADING = re.compile(_CLASS_WORDS, re.IGNORECASE)
_PLAIN_CLASS_HEADING = re.compile(
    rf"(.*\.)?({_CLASS_WORDS}|choice)(e?s)?(.?(name|text|id))?", re.IGNORECASE
)
_SECOND_OPINION = re.compile(r"predict|draft", re.IGNORECASE)
_SPLIT_HEADING = re.compile(r"(data.?)?(split|set|subset|partition|usage|phase)", re.IGNORECASE)
_DOMAIN_HEADING = re.compile(r"domain|site|camera|style", re.IGNORECASE)
_MEASURE_HEADING = re.compile(r"width|height|size|bytes|date|time|score|conf", re.IGNORECASE)
_NUMBER = re.compile(r"[-+\d.,e]*\d[-+\d.,e]*|")
_YES, _NO = {"1", "1.0", "true", "yes"}, {"0", "0.0", "false", "no"}
_MOST_DOUBLE_ROWS = 0.2  # with more, columns of 0 and 1 are attributes and not classes
_BOX_COLUMNS = 4
_MOST_READINGS = 5


class Columns:
    """Each of `classes`, `splits` and `domains` has a cell for each row, or is None."""

    def __init__(self, sheet: Sheet, data: Data) -> None:
        self._sheet, self._headings, self._data = sheet, sheet.headings, data
        numbers = (n for n in range(len(sheet.headings)) if n != sheet.file_column)
        self._free = {n: cells for n in numbers if any(cells := sheet.column(n))}  # not yet taken
        self.readings: list[Reading] = []  # if the column of classes is in doubt
        self.may_be_boxes = False
        classes = self._take_chosen(data.label_column)
        self.splits = self._take_splits()
        self.domains = self._take_domains() if data.scenario == "domains" else None
        self.classes = classes or self._one_hot() or self._likeliest()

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
        return [n for n in self._free if _PLAIN_CLASS_HEADING.fullmatch(self._headings[n])]

    def _one_hot(self) -> list[str] | None:
        """A column for each class, with a 1 in just one of them, but for a few rows."""
        spellings = _YES | _NO
        flags = [number for number, cells in self._free.items() if set(cells) <= spellings]
        if len(flags) < 2 or not all(self._headings[number] for number in flags):
            return None
        rows = self._sheet.rows
        classes = [Several.of([self._headings[n] for n in flags if row[n] in _YES]) for row in rows]
        doubles = sum(isinstance(name, Several) for name in classes)
        if self._data.reading < 3:
            return None if doubles else classes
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
        plain = self._plainly_headed() if self._data.reading > 2 else []
        varied = [number for number, cells in self._free.items() if _is_varied(cells)]
        if self._sheet.is_json:  # which is as often about sizes or captions
            return plain or headed or [n for n in varied if n in named or not self._headings[n]]
        is_serial = len(self._free) == 1 and not named and self._sheet.file_column > 0
        return headed or plain or varied or ([] if is_serial else list(named or self._free))

    def _likeliest(self) -> list[str] | None:
        """Names go before numbers, and the file's order decides the rest."""
        named = [number for number, cells in self._free.items() if _is_named(cells)]

        def rank(number: int) -> tuple[bool, bool, bool]:
            heading = self._headings[number]
            is_second = self._sheet.is_json and bool(_SECOND_OPINION.search(heading))
            return is_second, number not in named, heading.lower().endswith("_id")

        if not (ranked := sorted(self._candidates(named), key=rank)):
            return None
        best, cells = ranked[0], self._free[ranked[0]]
        is_headed = _CLASS_HEADING.search(self._headings[best])
        self.may_be_boxes = not (named or is_headed) and len(self._free) >= _BOX_COLUMNS
        if best in named and not self._headings[best] and len(ranked) - len(named) >= _BOX_COLUMNS:
            ranked = [number for number in ranked if number in named]  # a class, and then its box
        rivals = [
            n for n in ranked[1:] if not same_grouping(zip(cells, self._free[n], strict=True))
        ]
        if rivals or (not is_headed and self._is_unlikely(best)):
            self.readings = [self._reading(n, n == best) for n in [best, *rivals][:_MOST_READINGS]]
        return cells

    def _is_unlikely(self, number: int) -> bool:
        """It is headed like a measure, or the column that is headed like a class is empty."""
        is_headed = any(map(_PLAIN_CLASS_HEADING.fullmatch, self._headings))
        return bool(_MEASURE_HEADING.search(self._headings[number])) or (
            is_headed and not self._plainly_headed()
        )

    def _reading(self, number: int, taken: bool) -> Reading:
        names = list(dict.fromkeys(filter(None, self._free[number])))
        description = f"{counted(len(names), 'class')}: {some(names)}"
        return Reading(description, {"data.label_column": self._name(number)}, taken)


def _is_named(cells: Sequence[str]) -> bool:
    return not all(map(_NUMBER.fullmatch, set(cells)))


def _is_varied(cells: Sequence[str]) -> bool:
    return 1 < len(set(cells)) < len(cells)


def same_grouping(pairs: Iterable[tuple[object, object]]) -> bool:
    """Whether two labellings differ only in what they call each class."""
    distinct = set(pairs)
    return len(distinct) == len({one for one, _ in distinct}) == len({o for _, o in distinct})
