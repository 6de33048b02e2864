"""The history's columns: what each shows, how it sorts, and when it has room."""

from collections.abc import Callable
from typing import Any, NamedTuple

from birt_tui.run_columns import RUN_COLUMNS
from birt_tui.widgets.cells import MUTED, Piece, bar, line, status_badge, text
from birt_tui.widgets.history.catalogue import Entry


class Column(NamedTuple):
    title: str  # one of RUN_COLUMNS
    width: int  # with the gap before the next
    needs: int  # the table's width from which it is shown
    style: str = ""
    cell: Callable[[Entry], Piece] | None = None  # where the app shows more than text

    @property
    def is_number(self) -> bool:
        return RUN_COLUMNS[self.title].is_number

    def value(self, entry: Entry) -> Any:
        return (
            entry.status if self.title == "Status" else RUN_COLUMNS[self.title].value(entry.summary)
        )

    def draw(self, entry: Entry) -> Piece:
        if self.cell:
            return self.cell(entry)
        return text(RUN_COLUMNS[self.title].text(entry.summary), self.style)


def progress_cell(share: float) -> Piece:
    return line(bar(share, 4), text(f"{share:4.0%}", MUTED))


def _last(entry: Entry) -> Piece:
    if entry.summary.last_accuracy is None:
        return progress_cell(entry.summary.progress)
    return text(RUN_COLUMNS["Last"].text(entry.summary), "bold")


NAME = Column("Name", 0, 0)
MADE = Column(
    "Made", 13, 0, cell=lambda e: text(f"{e.summary.created.astimezone():%b %d %H:%M}", MUTED)
)
COLUMNS = [
    NAME,
    Column("Id", 10, 100, MUTED),
    Column("Method", 8, 0),
    Column("Data", 10, 110),
    Column("Seed", 7, 0),
    Column("Status", 14, 0, cell=lambda entry: status_badge(entry.status)),
    Column("Last", 10, 0, cell=_last),
    Column("Average", 10, 120),
    Column("Forgot", 10, 130),
    Column("Time", 10, 90),
    MADE,
]
