"""The history's columns: what each shows, how it sorts, and when it has room."""

from collections.abc import Callable
from typing import Any, NamedTuple

from birt_engine.text import format_duration, format_percent
from birt_tui.widgets.cells import MUTED, Piece, bar, line, status_badge, text
from birt_tui.widgets.history.catalogue import Entry
from birt_tui.widgets.run.caveats import marked_percent


class Column(NamedTuple):
    title: str
    width: int  # with the gap before the next
    needs: int  # the table's width from which it is shown
    value: Callable[[Entry], Any]  # to sort by
    cell: Callable[[Entry], Piece] | None = None
    is_number: bool = False

    def draw(self, entry: Entry) -> Piece:
        return self.cell(entry) if self.cell else str(self.value(entry))


def progress_cell(share: float) -> Piece:
    return line(bar(share, 4), text(f"{share:4.0%}", MUTED))


def _last(entry: Entry) -> Piece:
    summary = entry.summary
    if summary.last_accuracy is None:
        return progress_cell(summary.progress)
    return text(marked_percent(summary.last_accuracy, summary.preset), "bold")


def _percent(title: str, needs: int, value: Callable[[Entry], float | None]) -> Column:
    return Column(title, 10, needs, value, lambda e: format_percent(value(e)), is_number=True)


NAME = Column("Name", 0, 0, lambda e: e.summary.name.casefold())
MADE = Column(
    "Made",
    13,
    0,
    lambda e: e.summary.created,
    lambda e: text(f"{e.summary.created.astimezone():%b %d %H:%M}", MUTED),
)
COLUMNS = [
    NAME,
    Column("Id", 10, 100, lambda e: e.summary.id, lambda e: text(e.summary.id, MUTED)),
    Column("Method", 8, 0, lambda e: e.summary.preset.method),
    Column("Data", 10, 110, lambda e: e.summary.preset.data.dataset),
    Column("Seed", 7, 0, lambda e: e.summary.preset.seed, is_number=True),
    Column("Status", 14, 0, lambda e: e.status, lambda e: status_badge(e.status)),
    Column("Last", 10, 0, lambda e: e.summary.last_accuracy, _last, is_number=True),
    _percent("Average", 120, lambda e: e.summary.average_accuracy),
    _percent("Forgot", 130, lambda e: e.summary.forgetting),
    Column(
        "Time",
        10,
        90,
        lambda e: e.summary.seconds,
        lambda e: format_duration(e.summary.seconds),
        is_number=True,
    ),
    MADE,
]
