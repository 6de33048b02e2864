"""The sweep screen's two lists: the table of means, and the runs."""

from dataclasses import dataclass
from typing import ClassVar

from textual.binding import Binding
from textual.content import Content
from textual.geometry import Size

from birt_engine.common import format_percent
from birt_engine.studies import reports
from birt_tui.app.runs.history.columns import COLUMNS
from birt_tui.app.runs.history.scanner import Entry
from birt_tui.app.studies import sweep_views
from birt_tui.app.studies.sweep_state import Results
from birt_tui.app.themes import COLOURS, ERROR, FAINT, HEADING, MUTED, series_colour
from birt_tui.app.widgets.cells import joined, left, line, right, spread, status_badge, text
from birt_tui.app.widgets.row_list import RowList

BEST = "★"
_FIRST_MEASURE = 2  # among the table's columns, after the label and the number of seeds


@dataclass
class Choices:
    """What the user has picked. Rows go by their labels, as a sweep may gain rows."""

    hidden: set[str]
    measure: int = 0
    reference: str | None = None
    logarithmic: bool = False


class ResultList(RowList[reports.Row]):
    """The table of means, which is also the curves' legend."""

    BINDINGS: ClassVar = [
        Binding("enter", "choose", "Compare", key_display="↵", tooltip="Compare with this row"),
    ]

    def __init__(self, choices: Choices) -> None:
        super().__init__()
        self.results: Results | None = None
        self._choices = choices
        self._places: dict[str, int] = {}

    def show(self, results: Results) -> None:
        self.results, rows = results, results.report.rows
        self._places = {row.label: place for place, row in enumerate(rows)}
        self.set_rows(rows)

    def around_cursor(self, count: int) -> sweep_views.Coloured:
        """The page of `count` rows that holds the cursor, each with its colour."""
        start = self.cursor // count * count
        return [(row, series_colour(n)) for n, row in enumerate(self.rows[start:][:count], start)]

    def _line(self, results: Results, cells: list[str], styles: tuple[str, str]) -> Content:
        """The label, the seeds and the memory always show, with the measures that have room."""
        width = self.scrollable_content_region.width - 5
        widths = [max(each + 2, 5) for each in results.widths]
        chosen, memory = _FIRST_MEASURE + self._choices.measure, len(widths) - 2
        room = width - min(widths[0], width * 2 // 5) - widths[1] - widths[memory]
        starts = range(_FIRST_MEASURE, chosen)
        first = next((c for c in starts if sum(widths[c : chosen + 1]) <= room), chosen)
        measures = [
            c for c in range(first, memory) if c <= chosen or sum(widths[first : c + 1]) <= room
        ]
        shown = [1, *measures, memory, *([memory + 1] if sum(widths) <= width else [])]
        label_width = min(widths[0], width - sum(widths[c] for c in shown))
        figures = (right(text(cells[c], styles[c == chosen]), widths[c]) for c in shown)
        return line(left(text(cells[0], styles[0]), label_width), *figures)

    def draw_heading(self, _: Size) -> list[Content]:
        if not (results := self.results):
            return [text(" Reading the runs…", MUTED)]
        styles = f"bold {MUTED}", HEADING
        return [line("    ", self._line(results, results.table.headings, styles))]

    def draw_row(self, row: reports.Row, width: int) -> Content:
        assert self.results
        place = self._places[row.label]
        cells = list(self.results.table.cells[place])
        if self.results.report.by_seeds and row.unfinished:
            cells[1] += f"/{len({summary.preset.seed for _, summary in row.entries})}"
        for column, best in enumerate(self.results.best, _FIRST_MEASURE):
            cells[column] = f"{BEST}{cells[column]}" if row is best else cells[column]
        is_drawn = place // COLOURS == self.cursor // COLOURS
        is_drawn = is_drawn and row.label not in self._choices.hidden
        key = text("━━ ", series_colour(place)) if is_drawn else text("·· ", FAINT)
        return line(key, self._line(self.results, cells, ("", "bold")))


class MemberList(RowList[Entry]):
    BORDER_TITLE = "Runs"
    BINDINGS: ClassVar = [Binding("enter", "choose", "Open", key_display="↵", tooltip="Open a run")]

    def draw_row(self, row: Entry, width: int) -> Content:
        last = row.summary.last_accuracy  # without its margin, as ± means a deviation here
        figure = COLUMNS["Last"].draw(row) if last is None else text(format_percent(last), "bold")
        state = line(left(status_badge(row.status), 14), right(figure, 10), " ")
        cause = row.summary.cause if row.status in ("failed", "diverged") else None
        return spread(joined([row.name, text(cause or "", ERROR)]), state, width)
