"""The Memory panel: how full the memory is, of which classes, and with which images."""

import math
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import ClassVar, NamedTuple

from PIL import Image
from textual import work
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.geometry import Size

from birt_engine.common import counted, format_bytes
from birt_tui.app.background import in_background
from birt_tui.app.runs.panels.held_files import FileList, HeldFiles, held_files
from birt_tui.app.runs.panels.panel import Panel, RunView
from birt_tui.app.themes import MUTED, series_colour
from birt_tui.app.widgets.cells import (
    BLANK,
    bar,
    joined,
    left,
    line,
    paragraphs,
    right,
    text,
    widest,
    wrapped,
)
from birt_tui.app.widgets.gallery import PAGE_KEYS, Album, Gallery
from birt_tui.app.widgets.row_list import RowList
from birt_tui.app.widgets.sheet import Sheet

_GAP = 3
_NO_THUMBNAILS = "This run keeps no thumbnails"
_NARROWEST_BAR_ROW = 16  # beside the name


class HeldClass(NamedTuple):
    label: int
    task: int
    name: str
    held: int
    is_of_one_task: bool = True  # and not of every domain


def held_classes(view: RunView) -> list[HeldClass]:
    counts = view.history.memory.counts if view.history.memory else []
    first_tasks: dict[str, int] = {}
    for task, names in enumerate(view.tasks):
        first_tasks |= {name: task for name in names if name not in first_tasks}
    names = view.history.prepared.class_names if view.history.prepared else []
    return [
        HeldClass(label, first_tasks.get(name, 0), name, held, not view.domains)
        for label, (name, held) in enumerate(zip(names, counts, strict=False))
    ]


def _class_row(entry: HeldClass, most: int, name_width: int, width: int) -> Content:
    colour, count_width = series_colour(entry.task), len(f"{most:,}") + 1
    name_width = min(name_width, width - count_width - 9)
    return line(
        text(f"T{entry.task + 1:<3}", colour) if entry.is_of_one_task else "    ",
        left(entry.name, name_width),
        " ",
        bar(entry.held / max(most, 1), width - name_width - count_width - 5, colour),
        right(f"{entry.held:,}", count_width),
    )


def draw_fill(view: RunView, size: Size) -> list[Content]:
    if not view.preset.has_memory:
        return paragraphs(f"The {view.preset.method} method stores no rows.", size.width, MUTED)
    if not (memory := view.history.memory):
        return paragraphs("Empty until the first task has been learnt.", size.width, MUTED)
    held, size_limit, budget = sum(memory.counts), view.preset.memory.size, view.preset.memory.bytes
    share = memory.stored_bytes / budget if budget else held / size_limit
    fill = line(
        text(f" {held:,}", "bold"), f"/{size_limit:,}" if not budget else "", text(" rows", MUTED)
    )
    stored = format_bytes(memory.stored_bytes) + (f" of {format_bytes(budget)}" if budget else "")
    is_images = memory.image_bytes == memory.stored_bytes
    as_images = "" if is_images else f"; as images {format_bytes(memory.image_bytes)}"
    return [
        line(bar(share, size.width - fill.cell_length), fill),
        left(line(stored, text(as_images, MUTED)), size.width),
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
    chips = (line(text(e.name, series_colour(e.task)), f"×{e.held}") for e in entries)
    rows = wrapped(joined(chips, "  "), size.width)
    return rows if len(rows) <= size.height else None


def draw_memory_card(view: RunView, size: Size) -> list[Content]:
    """In as much detail as has room."""
    lines, classes = draw_fill(view, size), held_classes(view)
    if not classes:
        return lines
    room = size - (0, len(lines) + 1)
    tasks = []
    for task, group in groupby(classes, key=lambda entry: entry.task):
        counts = [entry.held for entry in group]
        tasks.append(HeldClass(task, task, counted(len(counts), "class"), sum(counts)))
    least, most = min(entry.held for entry in classes), max(entry.held for entry in classes)
    each = f"{most:,}" if least == most else f"{least:,} to {most:,}"
    summary = f"{counted(len(classes), 'class')} of {counted(len(tasks), 'task')}, {each} each"
    details = _bars(classes, room) or _chips(classes, room) or _bars(tasks, room)
    return [*lines, BLANK, *(details or wrapped(summary, size.width))]


class ClassList(RowList[HeldClass]):
    BORDER_TITLE = "Task, class, count"
    most = name_width = 0

    def show(self, classes: list[HeldClass]) -> None:
        if classes != self.rows:
            self.most = max((entry.held for entry in classes), default=0)
            self.name_width = widest(entry.name for entry in classes)
            self.styles.width = self.name_width + _NARROWEST_BAR_ROW + 3
            self.set_rows(classes)

    def draw_row(self, row: HeldClass, width: int) -> Content:
        return _class_row(row, self.most, self.name_width, width - 1)


class MemoryPanel(Panel):
    BINDINGS: ClassVar = [*PAGE_KEYS]
    _files: HeldFiles | str | None = None  # None until they are asked for

    def compose(self) -> ComposeResult:
        yield Sheet(id="fill")
        with Horizontal():
            yield ClassList(classes="pane")
            with Vertical():
                yield Gallery("Images")
                yield FileList(classes="pane")
                yield Sheet(id="no-files")

    def draw(self, is_live_update: bool = False) -> None:
        self.query_one("#fill", Sheet).show(partial(draw_fill, self.view))
        self.query_one(ClassList).show(held_classes(self.view))
        if self._files is None and self._has_files and self.view.status == "finished":
            self._files = "Reading the files' names…"
            self._read_files()
        self.on_row_list_moved()

    @property
    def _has_files(self) -> bool:
        return self.view.preset.has_memory and self.view.preset.data.dataset == "folder"

    @work
    async def _read_files(self) -> None:
        self._files = await in_background(partial(held_files, self.view.run))
        self.on_row_list_moved()

    def _show_files(self) -> None:
        files, entry = self._files, self.query_one(ClassList).current
        names, note = self.query_one(FileList), self.query_one("#no-files", Sheet)
        names.display = isinstance(files, dict)
        note.display = self._has_files and not names.display
        self.query_one(Gallery).display = self.view.preset.keeps_thumbnails or not names.display
        if isinstance(files, dict):
            names.border_subtitle = _NO_THUMBNAILS if not self.view.preset.keeps_thumbnails else ""
            names.show(files[entry.name] if entry else [])
        else:
            reason = files or "The files are named once the run has finished."
            note.show_fitted(lambda size: paragraphs(reason, size.width, MUTED))

    def on_row_list_moved(self) -> None:
        self._show_files()
        entry, thumbnails = self.query_one(ClassList).current, self.query_one(Gallery)
        if not self.view.preset.keeps_thumbnails:
            thumbnails.present(f"{_NO_THUMBNAILS}. memory.thumbnails turns them on.")
        elif entry is None:
            thumbnails.present("A class's images will show here.")
        else:
            path = self.view.run.thumbnails_path(entry.label)
            side = self.view.preset.data.image_size
            thumbnails.present(_album(entry.name, path, entry.held, side))

    def action_turn(self, pages: int) -> None:
        self.query_one(Gallery).turn(pages)


def _album(name: str, path: Path, held: int, image_size: int) -> Album:
    """`path` is a strip of square pictures."""

    @cache
    def strip() -> Image.Image:
        with Image.open(path) as file:
            return file.convert("RGB")

    def picture(rank: int, side: int) -> Image.Image:
        native = strip().height
        if (rank + 1) * native > strip().width:
            raise OSError("the strip ends early")
        resampling = Image.Resampling.LANCZOS if side < native else Image.Resampling.NEAREST
        square = strip().crop((rank * native, 0, (rank + 1) * native, native))
        return square.resize((side, side), resampling)

    ranks = [str(rank + 1) for rank in range(held)]
    sides = tuple(side for side in (32, 24, 16, 12, 8) if side <= max(image_size, 16))
    sides = (16, 8) if image_size <= 8 else sides  # or its pixels would differ in size
    return Album(
        path, name, "in the memory's order", ranks, picture, sides, 8, footnote="for display only"
    )
