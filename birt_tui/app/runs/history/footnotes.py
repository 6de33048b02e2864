"""The lines under the history's table: about the row at the cursor, and about its marks."""

from collections.abc import Iterator

from textual.content import Content
from textual.geometry import Size

from birt_engine import InputError
from birt_engine.runs import caveats_of
from birt_tui.app.runs.history.columns import TAG, tags_text
from birt_tui.app.runs.history.scanner import Entry
from birt_tui.app.runs.history.table import RunTable
from birt_tui.app.themes import ERROR, MUTED, WARNING
from birt_tui.app.widgets.cells import BLANK, Piece, joined, left, text, wrapped
from birt_tui.run_columns import interval_of

_NOTE_LINES = 3
_OF_A_SWEEP = "A sweep. g shows its table, enter folds it, space marks its runs."
_OF_A_MODEL = "A model. Enter shows or hides its versions' runs, and m opens the model."


def _about(entry: Entry, width: int) -> Iterator[Content]:
    summary = entry.summary
    facts: list[Piece] = [
        text(summary.id, MUTED),
        summary.name,
        summary.sweep_variant or summary.change or "",
    ]
    yield joined([*facts, text(summary.cause or summary.preset.data.dataset, MUTED)])
    if interval := interval_of(summary):
        low, high = interval
        scored = (
            f"Scored on {summary.scored_images} images: {low:.0f} to {high:.0f}% (95% interval)"
        )
        yield text(scored, MUTED)
    note = text(entry.fault, ERROR) if entry.fault else entry.annotations.note
    yield from wrapped(joined([text(tags_text(entry), TAG), note]), width)[:_NOTE_LINES]


def draw_footnotes(table: RunTable, unreadable: list[InputError], size: Size) -> list[Content]:
    if isinstance(row := table.current, Entry):
        first, *others = _about(row, size.width)
    else:
        first, others = BLANK, []
        if row:
            first = text(_OF_A_MODEL if row.is_model else _OF_A_SWEEP, MUTED)
    caveats = caveats_of(*(entry.run.preset for entry in table.entries))
    others.append(joined(text(caveat, WARNING) for caveat in caveats))
    if unreadable:
        others.append(text(f"{len(unreadable)} skipped. {unreadable[0]}", ERROR))
    return [left(note, size.width) for note in [first, *filter(None, others)]]
