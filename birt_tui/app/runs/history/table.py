"""The table of runs and the notes under it. A sweep's runs stand together, as do versions."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import ClassVar

from textual.binding import Binding
from textual.content import Content
from textual.geometry import Size
from textual.message import Message

from birt_engine import InputError, RunSummary
from birt_engine.common import counted
from birt_tui.app.preferences import read_preference, save_preference
from birt_tui.app.runs.history import columns
from birt_tui.app.runs.history.filtering import matches
from birt_tui.app.runs.history.scanner import Entry
from birt_tui.app.themes import ERROR, HEADING, MUTED, WARNING
from birt_tui.app.widgets.cells import (
    BLANK,
    Piece,
    bar,
    joined,
    left,
    line,
    right,
    spread,
    text,
    wrapped,
)
from birt_tui.app.widgets.row_list import RowList
from birt_tui.run_columns import interval_of

Lessons = Mapping[Entry, list[Entry]]
_DEEPEST_INDENT = 4
_NOTE_LINES = 3
_OF_A_SWEEP = "A sweep. c shows its curves and its table, and enter folds it."
_OF_A_MODEL = "A model. Enter shows or hides its versions' runs, and m opens the model."


def lessons_by_parent(entries: Sequence[Entry]) -> Lessons:
    """Where a parent is deleted or filtered out, its nearest ancestor stands in."""
    by_id = {entry.summary.id: entry for entry in entries}
    lessons = defaultdict(list)
    for entry in entries:
        chain = entry.summary.inherited.chain if entry.summary.inherited else []
        if parents := [by_id[link.id] for link in chain if link.id in by_id]:
            lessons[parents[-1]].append(entry)
    return lessons


def with_lessons(roots: Sequence[Entry], lessons: Lessons) -> Iterator[tuple[Entry, int]]:
    """Each with its depth. A chain of lessons may be longer than Python's stack."""
    waiting = [(root, 0) for root in reversed(roots)]
    while waiting:
        yield (found := waiting.pop())
        waiting += [(lesson, found[1] + 1) for lesson in reversed(lessons.get(found[0], []))]


@dataclass
class Group:
    """A sweep's runs, or a model's versions."""

    name: str
    is_model: bool
    entries: list[Entry] = field(default_factory=list)

    @property
    def key(self) -> str:
        return f"{'model' if self.is_model else 'sweep'} {self.name}"


def _identity(row: Entry | Group | None) -> Path | str | None:
    return row.run.path if isinstance(row, Entry) else row.key if row else None


def _name(summary: RunSummary, distinct_name: str, depth: int) -> str:
    """Under its sweep or its parent, a run that was not renamed goes by what sets it apart."""
    if depth and summary.inherited:
        own = summary.name.removeprefix(f"{summary.inherited.chain[0].name} ")
        # Past the deepest indent, a number says how many lessons down it is.
        indent = " " * (depth - 1) if depth <= _DEEPEST_INDENT else f"{depth:>{_DEEPEST_INDENT}}"
        return f"{indent}└ {own}"
    if summary.model:
        return f"  {summary.version or '·'} {summary.change}"
    if not summary.sweep:
        return distinct_name
    label = summary.name.partition(", ")[2].rpartition(", seed ")[0] or summary.sweep_variant
    return f"  {label if label and summary.name == summary.preset.name else summary.name}"


def _cell(column: columns.Column, piece: Piece, width: int) -> Content:
    if column.is_number:
        return right(piece, width - 2).pad_right(2)
    return left(piece, width - 1).pad_right(1)


class RunTable(RowList[Entry | Group]):
    BINDINGS: ClassVar = [
        Binding("enter", "choose", "Open", False, tooltip="Open a run, or fold a sweep or a model")
    ]

    @dataclass
    class Rearranged(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[Entry] = []
        self.words: list[str] = []
        self.order, self.descending = columns.MADE, True
        self.marked: list[Path] = []
        self._toggled: set[str] = set()  # the keys of the groups that the user folded or opened
        self.matching: list[Entry] = []
        self._depths: dict[Entry, int] = {}
        self._chosen_titles = read_preference("columns").split()

    @property
    def at_cursor(self) -> list[Entry]:
        row = self.current
        return row.entries if isinstance(row, Group) else [row] if row else []

    @property
    def selected(self) -> list[Entry]:
        """The marked runs, in the order of marking, or else those at the cursor."""
        by_path = {entry.run.path: entry for entry in self.entries}
        return [by_path[path] for path in self.marked] or self.at_cursor

    def rebuild(self) -> None:
        """Filter, sort and group. The cursor stays on its row."""
        entries = [e for e in self.entries if not self.words or matches(e, self.words)]
        entries.sort(key=columns.MADE.value, reverse=True)
        valued = [entry for entry in entries if self.order.value(entry) is not None]
        valued.sort(key=self.order.value, reverse=self.descending)
        tops: dict[Path | str, Entry | Group] = {}
        ordered = valued + [entry for entry in entries if self.order.value(entry) is None]
        lessons = lessons_by_parent(ordered)
        taught = {entry for own in lessons.values() for entry in own}
        for entry in (entry for entry in ordered if entry not in taught):
            name = entry.summary.model or entry.summary.sweep
            group = Group(name, is_model=bool(entry.summary.model)) if name else None
            top = tops.setdefault(group.key if group else entry.run.path, group or entry)
            if isinstance(top, Group):
                top.entries.append(entry)
        rows: list[Entry | Group] = []
        self._depths = {}
        for top in tops.values():
            if isinstance(top, Group):
                rows.append(top)
            roots = (
                [top] if isinstance(top, Entry) else top.entries if not self._is_folded(top) else []
            )
            for entry, depth in with_lessons(roots, lessons):
                rows.append(entry)
                self._depths[entry] = depth
        self.matching, current = entries, _identity(self.current)
        self.set_rows(rows, next((n for n, r in enumerate(rows) if _identity(r) == current), None))

    def _is_folded(self, group: Group) -> bool:
        """A model may have hundreds of versions, so it starts folded, but not under a filter."""
        return (group.is_model and not self.words) != (group.key in self._toggled)

    def toggle_fold(self, group: Group) -> None:
        self._toggled ^= {group.key}
        self.rebuild()

    def sort_by(self, column: columns.Column) -> None:
        is_largest_first = column.is_number or column is columns.MADE
        self.descending = not self.descending if column is self.order else is_largest_first
        self.order = column
        self.rebuild()
        self.move_to(0)

    def toggle_marks(self, entries: list[Entry]) -> None:
        paths = dict.fromkeys(entry.run.path for entry in entries)
        others = [path for path in self.marked if path not in paths]
        self.marked = others if paths.keys() <= set(self.marked) else [*others, *paths]
        self.refresh()

    @property
    def _room(self) -> int:
        return self.scrollable_content_region.width - 3

    @property
    def titles(self) -> list[str]:
        return self._chosen_titles or columns.automatic_titles(self._room)

    def choose_columns(self, titles: list[str]) -> None:
        """With none, they follow the table's width."""
        self._chosen_titles = titles
        save_preference("columns", "\n".join(titles))
        self.refresh()
        self.post_message(self.Rearranged())

    def widths(self) -> dict[columns.Column, int]:
        return columns.fitted(self.titles, self._room)

    def draw_heading(self, _: Size) -> list[Content]:
        cells = []
        for column, width in self.widths().items():
            title = text(column.title, f"bold {MUTED}")
            if column is self.order:
                title = text(column.title + ("▼" if self.descending else "▲"), HEADING)
            cells.append(_cell(column, title, width))
        return [line("   ", *cells).rstrip()]

    def column_at(self, x: int) -> columns.Column:
        for column, width in self.widths().items():
            if (x := x - width) < 3:
                return column
        return columns.MADE

    def draw_row(self, row: Entry | Group, width: int) -> Content:
        if isinstance(row, Group):
            return self._draw_group(row, width)
        name = _name(row.summary, row.name, self._depths[row])
        widths = self.widths()
        label = line(
            name,
            text(
                f" {columns.tags_text(row)}".rstrip() if columns.TAGS not in widths else "",
                columns.TAG,
            ),
        )
        cells = (
            _cell(column, label if column is columns.NAME else column.draw(row), room)
            for column, room in widths.items()
        )
        return line(text("● " if row.run.path in self.marked else "  ", WARNING), *cells)

    def _draw_group(self, group: Group, width: int) -> Content:
        title = text(f"{'▶' if self._is_folded(group) else '▼'} {group.name}", HEADING)
        return spread(title, line(draw_progress(group.entries, width, group.is_model), " "), width)


def draw_progress(entries: Sequence[Entry], width: int, is_model: bool = False) -> Content:
    """How many of these runs have each status, for a line of this width."""
    statuses = Counter(entry.status for entry in entries)
    finished = statuses.pop("finished", 0)
    others = [f"{count} {status}" for status, count in statuses.most_common()][: width // 35]
    if is_model:
        return text(", ".join([f"a model, {counted(finished, 'version')}", *others]), MUTED)
    counts = ", ".join([f"{finished}/{len(entries)} finished", *others])
    share = fmean(entry.summary.progress for entry in entries)
    return line(text(counts, MUTED), " ", bar(share, width // 12), f"{share:5.0%}")


def _about(entry: Entry, width: int) -> Iterator[Content]:
    summary = entry.summary
    facts: list[Piece] = [
        text(summary.id, MUTED),
        entry.name,
        summary.sweep_variant or summary.change or "",
    ]
    yield joined([*facts, text(summary.cause or columns.MADE.draw(entry), MUTED)])
    if interval := interval_of(summary):
        low, high = interval
        scored = (
            f"Scored on {summary.scored_images} images: {low:.0f} to {high:.0f}% (95% interval)"
        )
        yield text(scored, MUTED)
    note = text(entry.fault, ERROR) if entry.fault else entry.annotations.note
    yield from wrapped(joined([text(columns.tags_text(entry), columns.TAG), note]), width)[
        :_NOTE_LINES
    ]


def draw_footnotes(table: RunTable, unreadable: list[InputError], size: Size) -> list[Content]:
    if isinstance(row := table.current, Entry):
        first, *others = _about(row, size.width)
    else:
        first, others = BLANK, []
        if row:
            first = text(_OF_A_MODEL if row.is_model else _OF_A_SWEEP, MUTED)
    caveats = dict.fromkeys(caveat for entry in table.entries for caveat in entry.caveats)
    others.append(joined(text(caveat, WARNING) for caveat in caveats))
    if unreadable:
        others.append(text(f"{len(unreadable)} skipped. {unreadable[0]}", ERROR))
    return [left(note, size.width) for note in [first, *filter(None, others)]]
