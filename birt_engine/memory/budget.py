"""How many rows a memory holds, worked out without torch."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.config.schema.memory import Memory

# Rows lie class by class, so their labels are two tallies for each class.
_TALLY_BYTES = 16


class Costs(NamedTuple):
    """In bytes."""

    row: int
    books: int = 0

    def total(self, settings: Memory, rows: int, classes: int) -> int:
        """Only a budget in bytes charges for the labels."""
        labels = _TALLY_BYTES * classes if settings.bytes else 0
        return rows * self.row + self.books + labels

    def capacity(self, settings: Memory, classes: int) -> int:
        """The most rows, which must come to one for each class."""
        if settings.bytes is None or not self.row:
            return settings.size
        if settings.bytes < (least := self.total(settings, classes, classes)):
            books = f", with {self.books:,} of code books" if self.books else ""
            raise InputError(
                "The memory's budget is too small",
                f"memory.bytes must be at least {least:,}, not {settings.bytes:,}: a row of "
                f"{self.row:,} bytes for each of {classes} classes{books}. "
                "Raise it, or choose another memory.codec.",
            )
        return (settings.bytes - self.total(settings, 0, classes)) // self.row


def class_share(capacity: int, available: Sequence[int]) -> int:
    """The most rows that a class may keep, given how many each has.

    Classes share the memory equally (Algorithm 3), but the room that small ones leave goes to the
    others, and nothing is dropped while all rows fit.
    """
    equal = capacity // len(available)
    if min(available) >= equal and sum(available) > capacity:
        return equal
    shares = range(1, max(available) + 1)
    return bisect_right(shares, capacity, key=lambda share: sum(min(share, n) for n in available))
