"""Buffer contents: how full the memory is, of which classes, and with which images."""

from functools import partial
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


class HeldClass(NamedTuple):
    label: int
    task: int
    name: str
    held: int


def held_classes(view: RunView) -> list[HeldClass]:
    counts = view.history.memory.counts if view.history.memory else []
    classes = [(task, name) for task, names in enumerate(view.tasks) for name in names]
    return [HeldClass(label, *classes[label], held) for label, held in enumerate(counts)]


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
    ratio = memory.stored_bytes / max(memory.image_bytes, 1)
    as_images = f"; as images {format_bytes(memory.image_bytes)}"
    as_images += f", so {ratio:.3g} times their size" * (size.width > 60)
    return [
        line(bar(held / capacity, size.width - fill.cell_length), fill),
        left(line(format_bytes(memory.stored_bytes), text(as_images, MUTED)), size.width),
    ]


def draw_buffer_card(view: RunView, size: Size) -> list[Content]:
    """In as much detail as has room."""
    lines, classes = draw_fill(view, size), held_classes(view)
    if not classes:
        return lines
    room, most = size.height - len(lines), max(entry.held for entry in classes)
    if len(classes) < room:
        name_width = widest(entry.name for entry in classes)
        return [*lines, BLANK, *(_class_row(c, most, name_width, size.width) for c in classes)]
    named = [line(text(c.name, series_colour(c.task)), f":{c.held}") for c in classes]
    by_task = [
        line(
            text(f"T{task + 1}", series_colour(task)),
            f":{sum(entry.held for entry in classes if entry.task == task)}",
        )
        for task in range(classes[-1].task + 1)
    ]
    for entries in (named, by_task):
        if len(rows := wrapped(joined(entries, "  "), size.width)) <= room:
            return [*lines, *[BLANK] * (len(rows) < room), *rows]
    least = min(entry.held for entry in classes)
    each = f"{most:,}" if least == most else f"{least:,} to {most:,}"
    summary = f"{plural(len(classes), 'class')} of {plural(len(by_task), 'task')}, {each} each"
    return [*lines, BLANK, *wrapped(summary, size.width)]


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
