"""The list of runs. It is laid out here, as Rich's tables take a second for a thousand rows."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions
from rich.segment import Segment
from rich.style import Style

from birt_engine.runs.summary import RunSummary
from birt_engine.text import format_duration, format_percent, printable

_HEADINGS = ("Id", "Name", "Method", "Status", "Made", "Time", "Last")
_NAME, _FIRST_NUMBER = _HEADINGS.index("Name"), _HEADINGS.index("Time")
_NARROWEST_NAME = 8
_GAP = "  "
_MARKS = {"v": "on the validation share", "*": "fine-tuned on images beyond the memory"}


class RunsListing:
    """One line for each run. Only names are cut short, where the terminal is too narrow."""

    def __init__(self, summaries: Sequence[RunSummary]) -> None:
        self._rows = list(map(_row, summaries))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        widths = [max(map(cell_len, cells)) for cells in zip(_HEADINGS, *self._rows, strict=True)]
        excess = sum(widths) + len(_GAP) * (len(widths) - 1) - options.max_width
        widths[_NAME] = min(widths[_NAME], max(widths[_NAME] - excess, _NARROWEST_NAME))
        yield Segment(_line(_HEADINGS, widths), Style(bold=True))
        yield Segment.line()
        for row in self._rows:
            yield Segment(_line(row, widths) + "\n")
        for mark, meaning in _MARKS.items():
            if any(mark in row[-1] for row in self._rows):
                yield Segment(f"{mark} {meaning}\n")


def _row(summary: RunSummary) -> list[str]:
    return [
        summary.id,
        printable(summary.name),
        summary.preset.method,
        summary.status,
        f"{summary.created.astimezone():%Y-%m-%d %H:%M}",
        format_duration(summary.seconds),
        _last_accuracy(summary),
    ]


def _last_accuracy(summary: RunSummary) -> str:
    if summary.last_accuracy is None:
        return f"({summary.progress:.0%} done)"
    marks = "v" * (summary.evaluated_on == "validation") + "*" * summary.used_images_beyond_memory
    return format_percent(summary.last_accuracy) + marks


def _line(cells: Sequence[str], widths: Sequence[int]) -> str:
    return _GAP.join(
        cell.rjust(width) if column >= _FIRST_NUMBER else _fitted(cell, width)
        for column, (cell, width) in enumerate(zip(cells, widths, strict=True))
    )


def _fitted(text: str, width: int) -> str:
    spare = width - cell_len(text)
    return text + " " * spare if spare >= 0 else set_cell_size(text, width - 1) + "…"
