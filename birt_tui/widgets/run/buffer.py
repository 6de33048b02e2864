"""Buffer contents: how full the memory is, of which classes, and with which images."""

import math
from functools import partial
from itertools import groupby
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.geometry import Size

from birt_engine.text import format_bytes
from birt_tui.themes import series_colour
from birt_tui.widgets.cells import (
    BLANK,
    MUTED,
    bar,
    joined,
    left,
    line,
    paragraphs,
    plural,
    right,
    text,
    widest,
    wrapped,
)
from birt_tui.widgets.row_list import RowList
from birt_tui.widgets.run.panel import Panel, RunView
from birt_tui.widgets.run.thumbnails import Exemplars, Thumbnails
from birt_tui.widgets.sheet import Sheet

_GAP = 3
_NARROWEST_BAR_ROW = 16  # beside the name


class HeldClass(NamedTuple):
    label: int
    task: int
    name: str
    held: int


def held_classes(view: RunView) -> list[HeldClass]:
    counts = view.history.memory.counts if view.history.memory else []
    first_tasks: dict[str, int] = {}
    for task, names in enumerate(view.tasks):
        first_tasks |= {name: task for name in names if name not in first_tasks}
    classes = enumerate(zip(first_tasks.items(), counts, strict=False))
    return [HeldClass(label, task, name, held) for label, ((name, task), held) in classes]


def _class_row(entry: HeldClass, most: int, name_width: int, width: int) -> Content:
    colour, count_width = series_colour(entry.task), len(f"{most:,}") + 1
    name_width = min(name_width, width - count_width - 9)
    return line(
        text(f"T{entry.task + 1:<3}", colour),
        left(entry.name, name_width),
        " ",
        bar(entry.held / max(most, 1), width - name_width - count_width - 5, colour),
        right(f"{entry.held:,}", count_width),
    )


def draw_fill(view: RunView, size: Size) -> list[Content]:
    if not view.preset.has_memory:
        return paragraphs(f"The {view.preset.method} method keeps no buffer.", size.width, MUTED)
    if not (memory := view.history.memory):
        return paragraphs("Empty until task 1 has been trained and herded.", size.width, MUTED)
    held, capacity = sum(memory.counts), view.preset.memory.size
    fill = line(text(f" {held:,}", "bold"), f"/{capacity:,} ", text("exemplars", MUTED))
    as_images = f"; as images {format_bytes(memory.image_bytes)}"
    return [
        line(bar(held / capacity, size.width - fill.cell_length), fill),
        left(line(format_bytes(memory.stored_bytes), text(as_images, MUTED)), size.width),
    ]


def _bars(entries: list[HeldClass], size: Size) -> list[Content] | None:
    """In as few columns as the height allows, if the width allows those."""
    columns = math.ceil(len(entries) / max(size.height, 1))
    width = (size.width + _GAP) // columns - _GAP
    most, name_width = max(e.held for e in entries), widest(e.name for e in entries)
    if size.height < 1 or width < name_width + _NARROWEST_BAR_ROW:
        return None
    cells = [_class_row(entry, most, name_width, width) for entry in entries]
    rows = math.ceil(len(cells) / columns)
    return [joined(cells[y::rows], " " * _GAP) for y in range(rows)]


def _chips(entries: list[HeldClass], size: Size) -> list[Content] | None:
    chips = (line(text(e.name, series_colour(e.task)), f":{e.held}") for e in entries)
    rows = wrapped(joined(chips, "  "), size.width)
    return rows if len(rows) <= size.height else None


def draw_buffer_card(view: RunView, size: Size) -> list[Content]:
    """In as much detail as has room."""
    lines, classes = draw_fill(view, size), held_classes(view)
    if not classes:
        return lines
    room = size - (0, len(lines) + 1)
    tasks = []
    for task, group in groupby(classes, key=lambda entry: entry.task):
        counts = [entry.held for entry in group]
        tasks.append(HeldClass(task, task, plural(len(counts), "class"), sum(counts)))
    least, most = min(entry.held for entry in classes), max(entry.held for entry in classes)
    each = f"{most:,}" if least == most else f"{least:,} to {most:,}"
    summary = f"{plural(len(classes), 'class')} of {plural(len(tasks), 'task')}, {each} each"
    details = _bars(classes, room) or _chips(classes, room) or _bars(tasks, room)
    return [*lines, BLANK, *(details or wrapped(summary, size.width))]


class ClassList(RowList[HeldClass]):
    BORDER_TITLE = "Task, class, count"
    most = name_width = 0

    def show(self, classes: list[HeldClass]) -> None:
        if classes != self.rows:
            self.most = max((entry.held for entry in classes), default=0)
            self.name_width = widest(entry.name for entry in classes)
            self.set_rows(classes)

    def draw_row(self, row: HeldClass, width: int) -> Content:
        return _class_row(row, self.most, self.name_width, width - 1)


class BufferPanel(Panel):
    BINDINGS: ClassVar = [
        Binding("left_square_bracket", "turn(-1)", "Earlier exemplars", show=False),
        Binding(
            "right_square_bracket", "turn(1)", "Page", key_display="[ ]", tooltip="More exemplars"
        ),
    ]

    def compose(self) -> ComposeResult:
        yield Sheet(id="fill")
        with Horizontal():
            yield ClassList(classes="pane")
            yield Thumbnails(classes="pane")

    def draw(self, is_live_update: bool = False) -> None:
        self.query_one("#fill", Sheet).show(partial(draw_fill, self.view))
        self.query_one(ClassList).show(held_classes(self.view))
        self.on_row_list_moved()

    def on_row_list_moved(self) -> None:
        entry, thumbnails = self.query_one(ClassList).current, self.query_one(Thumbnails)
        if not self.view.preset.keeps_thumbnails:
            thumbnails.present("This run keeps no thumbnails. memory.thumbnails turns them on.")
        elif entry is None:
            thumbnails.present("A class's exemplars will show here.")
        else:
            path = self.view.run.thumbnails_path(entry.label)
            thumbnails.present(Exemplars(entry.name, path, entry.held))

    def action_turn(self, pages: int) -> None:
        self.query_one(Thumbnails).turn(pages)
