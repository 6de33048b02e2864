"""The list of runs. It is laid out here, as Rich's tables take a second for a thousand rows."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions
from rich.segment import Segment
from rich.style import Style

from birt_engine import RunSummary
from birt_engine.common import printable
from birt_engine.runs import CAVEATS
from birt_engine.studies.reports import distinct_names
from birt_tui.run_columns import RUN_COLUMNS

_HEADINGS = ("Id", "Name", "Method", "Status", "Made", "Time", "Last")
_NAME, _FIRST_NUMBER = _HEADINGS.index("Name"), _HEADINGS.index("Time")
_NARROWEST_NAME = 8
_GAP = "  "


class RunsListing:
    """One line for each run. Only names are cut short, where the terminal is too narrow."""

    def __init__(self, summaries: Sequence[RunSummary]) -> None:
        self._rows = [[RUN_COLUMNS[title].text(s) for title in _HEADINGS] for s in summaries]
        names = distinct_names(summaries)
        for row, summary in zip(self._rows, summaries, strict=True):
            parent = f"{summary.taught_from} → " if summary.taught_from else ""
            row[_NAME] = printable(parent + names.get(summary.id, summary.name))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        widths = [max(map(cell_len, cells)) for cells in zip(_HEADINGS, *self._rows, strict=True)]
        excess = sum(widths) + len(_GAP) * (len(widths) - 1) - options.max_width
        widths[_NAME] = min(widths[_NAME], max(widths[_NAME] - excess, _NARROWEST_NAME))
        yield Segment(_line(_HEADINGS, widths), Style(bold=True))
        yield Segment.line()
        for row in self._rows:
            yield Segment(_line(row, widths) + "\n")
        for caveat in CAVEATS:
            if any(caveat.mark in row[-1] for row in self._rows):
                yield Segment(f"{caveat}\n")


def _line(cells: Sequence[str], widths: Sequence[int]) -> str:
    return _GAP.join(
        cell.rjust(width) if column >= _FIRST_NUMBER else _fitted(cell, width)
        for column, (cell, width) in enumerate(zip(cells, widths, strict=True))
    )


def _fitted(text: str, width: int) -> str:
    spare = width - cell_len(text)
    return text + " " * spare if spare >= 0 else set_cell_size(text, width - 1) + "…"
