"""The table of runs, in which a sweep's runs stand together."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from textual.content import Content
from textual.geometry import Size

from birt_tui.widgets.cells import (
    HEADING,
    MUTED,
    WARNING,
    Piece,
    bar,
    left,
    line,
    right,
    spread,
    text,
)
from birt_tui.widgets.history.catalogue import Entry
from birt_tui.widgets.history.columns import COLUMNS, MADE, NAME, Column
from birt_tui.widgets.row_list import RowList


@dataclass
class Sweep:
    name: str
    entries: list[Entry] = field(default_factory=list)


def _identity(row: Entry | Sweep | None) -> Path | str | None:
    return row.run.path if isinstance(row, Entry) else row.name if row else None


def _cell(column: Column, piece: Piece, width: int) -> Content:
    if column.is_number:
        return right(piece, width - 2).pad_right(2)
    return left(piece, width - 1).pad_right(1)


class RunTable(RowList[Entry | Sweep]):
    def __init__(self) -> None:
        super().__init__()
        self.entries: list[Entry] = []
        self.words: list[str] = []
        self.order, self.descending = MADE, True
        self.marked: list[Path] = []
        self.folded: set[str] = set()
        self.matching = 0

    def rebuild(self) -> None:
        """Filter, sort and group. The cursor stays on its row."""
        entries = [e for e in self.entries if not self.words or e.matches(self.words)]
        entries.sort(key=MADE.value, reverse=True)
        valued = [entry for entry in entries if self.order.value(entry) is not None]
        valued.sort(key=self.order.value, reverse=self.descending)
        tops: dict[Path | str, Entry | Sweep] = {}
        for entry in valued + [entry for entry in entries if self.order.value(entry) is None]:
            name = entry.summary.sweep
            top = tops.setdefault(name or entry.run.path, Sweep(name) if name else entry)
            if isinstance(top, Sweep):
                top.entries.append(entry)
        rows: list[Entry | Sweep] = []
        for top in tops.values():
            is_open = isinstance(top, Sweep) and top.name not in self.folded
            rows += [top, *top.entries] if isinstance(top, Sweep) and is_open else [top]
        self.matching, current = len(entries), _identity(self.current)
        self.set_rows(rows, next((n for n, r in enumerate(rows) if _identity(r) == current), None))

    def sort_by(self, column: Column) -> None:
        is_largest_first = column.is_number or column is MADE
        self.descending = not self.descending if column is self.order else is_largest_first
        self.order = column
        self.rebuild()
        self.move_to(0)

    def toggle_mark(self) -> None:
        if row := self.current:
            paths = [e.run.path for e in (row.entries if isinstance(row, Sweep) else [row])]
            others = [path for path in self.marked if path not in paths]
            self.marked = others if set(paths) <= set(self.marked) else others + paths
            self.action_move(1)

    def widths(self) -> dict[Column, int]:
        width = self.scrollable_content_region.width - 3
        shown = [column for column in COLUMNS if column.needs <= width]
        rest = max(8, width - sum(column.width for column in shown))
        return {column: column.width or rest for column in shown}

    def draw_heading(self, _: Size) -> list[Content]:
        cells = []
        for column, width in self.widths().items():
            title = text(column.title, f"bold {MUTED}")
            if column is self.order:
                title = text(column.title + ("▼" if self.descending else "▲"), HEADING)
            cells.append(_cell(column, title, width))
        return [line("   ", *cells).rstrip()]

    def column_at(self, x: int) -> Column:
        for column, width in self.widths().items():
            if (x := x - width) < 3:
                return column
        return MADE

    def draw_row(self, row: Entry | Sweep, width: int) -> Content:
        if isinstance(row, Sweep):
            return self._draw_sweep(row, width)
        summary = row.summary
        name = f"  {summary.name}" if summary.sweep else summary.name
        if summary.sweep and summary.sweep_variant and summary.name == summary.preset.name:
            name = f"  {summary.sweep_variant}"
        cells = (
            _cell(column, name if column is NAME else column.draw(row), room)
            for column, room in self.widths().items()
        )
        return line(text("● " if row.run.path in self.marked else "  ", WARNING), *cells)

    def _draw_sweep(self, sweep: Sweep, width: int) -> Content:
        statuses = Counter(entry.status for entry in sweep.entries)
        counts = [f"{statuses.pop('finished', 0)}/{len(sweep.entries)} finished"]
        counts += [f"{count} {status}" for status, count in statuses.most_common(width // 40)]
        share = fmean(entry.summary.progress for entry in sweep.entries)
        state = line(text(", ".join(counts), MUTED), " ", bar(share, width // 10), f"{share:5.0%} ")
        title = text(f"{'▶' if sweep.name in self.folded else '▼'} {sweep.name}", HEADING)
        return spread(title, state, width)
