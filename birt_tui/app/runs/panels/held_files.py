"""The files behind a memory's rows, from a finished run's record of its images."""

from collections import defaultdict

from textual.content import Content

from birt_engine import InputError
from birt_engine.runs import Run
from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import ending, line, right, text
from birt_tui.app.widgets.row_list import RowList

HeldFiles = dict[str, list[str]]  # by class, in the memory's order
_UNRECORDED = "(from a run that did not record its files)"


def held_files(run: Run) -> HeldFiles | str:
    """Or why they cannot be named."""
    try:
        record = run.image_record()
    except InputError as error:
        return str(error)
    if not record.images:
        return "This run did not record which files its memory holds."
    (prepared, _), memory = run.finished(), run.history().memory
    counts = zip(prepared.class_names, memory.counts if memory else [], strict=False)
    # The memory keeps its rows class by class.
    classes = (name for name, count in counts for _ in range(count))
    files: HeldFiles = defaultdict(list)
    for name, digest in zip(classes, record.memory, strict=False):
        image = record.find(digest)
        files[name].append(image.path if image and image.path else _UNRECORDED)
    return files


class FileList(RowList[tuple[int, str]]):
    BORDER_TITLE = "Files"

    def show(self, files: list[str]) -> None:
        if (rows := list(enumerate(files, 1))) != self.rows:
            self.set_rows(rows, 0)

    def draw_row(self, row: tuple[int, str], width: int) -> Content:
        rank, file = row
        digits = len(str(len(self.rows)))
        return line(right(text(rank, MUTED), digits), " ", ending(file, width - digits - 1))
