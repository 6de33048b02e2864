"""The history's columns: what each shows, how it sorts, and when it has room."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from birt_engine.config import preset_fields
from birt_tui.app.runs.history.scanner import Entry
from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import Piece, bar, line, status_badge, text, value_text
from birt_tui.run_columns import RUN_COLUMNS

TAG = "$text-accent"
_NARROWEST_NAME = 14


class Column(NamedTuple):
    title: str
    width: int  # with the gap before the next
    value: Callable[[Entry], Any]  # to sort by
    draw: Callable[[Entry], Piece]
    is_number: bool = False


def _shared(
    title: str, width: int, style: str = "", draw: Callable[[Entry], Piece] | None = None
) -> Column:
    """One that `runs list` knows too."""
    column = RUN_COLUMNS[title]
    draw = draw or (lambda entry: text(column.text(entry.summary), style))
    return Column(title, width, lambda entry: column.value(entry.summary), draw, column.is_number)


def _last(entry: Entry) -> Piece:
    if entry.summary.last_accuracy is None and entry.summary.status != "finished":
        share = entry.summary.progress
        return line(bar(share, 4), text(f"{share:4.0%}", MUTED))
    return text(RUN_COLUMNS["Last"].text(entry.summary), "bold")


def tags_text(entry: Entry) -> str:
    return " ".join(f"#{tag}" for tag in entry.annotations.tags)


NAME = _shared("Name", 0)
MADE = _shared(
    "Made", 13, draw=lambda e: text(f"{e.summary.created.astimezone():%b %d %H:%M}", MUTED)
)
TAGS = Column("Tags", 20, lambda e: tags_text(e) or None, lambda e: text(tags_text(e), TAG))
COLUMNS = {
    column.title: column
    for column in (
        _shared("Id", 10, MUTED),
        _shared("Method", 8),
        _shared("Data", 10),
        _shared("Seed", 7),
        Column("Status", 14, lambda entry: entry.status, lambda entry: status_badge(entry.status)),
        _shared("Last", 13, draw=_last),
        _shared("Balanced", 11),
        _shared("Average", 10),
        _shared("Forgot", 10),
        _shared("Memory", 11),
        _shared("Time", 10),
        MADE,
        TAGS,
        Column("Note", 28, lambda e: e.annotations.note or None, lambda e: e.annotations.note),
    )
}
# Until the user chooses: each column, and the table's width from which it is shown.
_AUTOMATIC = {"Id": 110, "Method": 0, "Data": 120, "Seed": 0, "Status": 0, "Last": 0}
_AUTOMATIC |= {"Average": 130, "Forgot": 140, "Time": 100, "Made": 90}


@cache
def column_titled(title: str) -> Column | None:
    """Any preset key is a column too."""
    if (field := preset_fields().get(title)) is None:
        return COLUMNS.get(title)
    is_number = field.kind in ("integer", "number")

    def value(entry: Entry) -> Any:
        setting = entry.settings.get(title)
        return setting if is_number or setting is None else value_text(setting)

    width = max(len(title) + 3, 10 if is_number else 16)
    return Column(title, width, value, lambda e: value_text(e.settings.get(title)), is_number)


def automatic_titles(width: int) -> list[str]:
    return [title for title, needs in _AUTOMATIC.items() if needs <= width]


def fitted(titles: Sequence[str], width: int) -> dict[Column, int]:
    """The name takes what the others leave. Those that find no room are left out."""
    widths = {NAME: width}
    for column in filter(None, map(column_titled, titles)):
        if widths[NAME] - column.width >= _NARROWEST_NAME:
            widths[NAME] -= column.width
            widths[column] = column.width
    return widths
