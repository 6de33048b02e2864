"""The ranked photos of a review, with their marks and answers."""

import os
from collections.abc import Collection, Sequence
from itertools import chain
from typing import ClassVar

from textual.binding import Binding
from textual.content import Content

from birt_engine.inference import SortedPhoto
from birt_engine.models import Review
from birt_tui.app.themes import MUTED, WARNING
from birt_tui.app.widgets.cells import ending, left, line, right, text
from birt_tui.app.widgets.row_list import RowList

_ROOM_FOR_NAMES = 44
_GIVEN = "$text-success"


class PhotoList(RowList[SortedPhoto], inherit_bindings=False):
    BINDINGS: ClassVar = [
        key for key in Binding.make_bindings(RowList.BINDINGS) if key.key != "enter"
    ]

    def __init__(self, review: Review) -> None:
        super().__init__(classes="pane")
        self.review = review
        self.marked: dict[str, SortedPhoto] = {}  # by pixels

    @property
    def chosen(self) -> list[SortedPhoto]:
        """The photos that the next answer is for."""
        return list(self.marked.values() or filter(None, [self.current]))

    def is_open(self, photo: SortedPhoto) -> bool:
        return photo.pixels not in self.review.answers

    def follow(self, review: Review) -> None:
        """Go on with the next version, without the photos that it was taught."""
        taught = self.review.answers.keys() - review.answers.keys()
        above = sum(photo.pixels not in taught for photo in self.rows[: self.cursor])
        self.review = review
        self.marked = {key: photo for key, photo in self.marked.items() if key not in taught}
        self.set_rows([photo for photo in self.rows if photo.pixels not in taught], above)

    def toggle(self, photos: Sequence[SortedPhoto]) -> None:
        """Mark them all, or unmark them if they all are marked."""
        if all(photo.pixels in self.marked for photo in photos):
            for photo in photos:
                del self.marked[photo.pixels]
        else:
            self.marked |= {photo.pixels: photo for photo in photos}
        self.refresh()

    def gather_marked(self) -> None:
        """Move the marked rows together, to the cursor."""
        marked = [photo for photo in self.rows if photo.pixels in self.marked]
        above, below = (
            [photo for photo in rows if photo.pixels not in self.marked]
            for rows in (self.rows[: self.cursor], self.rows[self.cursor :])
        )
        self.marked = {photo.pixels: photo for photo in marked}
        self.set_rows([*above, *marked, *below], len(above))

    def move_to_open(self, start: int) -> None:
        """To the next photo without an answer, going round the end."""
        places = chain(range(start, len(self.rows)), range(start))
        self.move_to(next((n for n in places if self.is_open(self.rows[n])), self.cursor))

    def move_to_any(self, pixels: Collection[str]) -> None:
        self.move_to(next((n for n, p in enumerate(self.rows) if p.pixels in pixels), self.cursor))

    def draw_row(self, row: SortedPhoto, width: int) -> Content:
        mark = text("●" if row.pixels in self.marked else " ", "$text-primary")
        name_width = width // 3
        name = left(text(ending(os.path.basename(row.path), name_width), MUTED), name_width + 1)
        name = name if width >= _ROOM_FOR_NAMES else text(" ")
        note = text(self._note(row), MUTED)
        room = width - name.cell_length - note.cell_length - 2
        return line(mark, name, left(self._verdict(row), room), right(note, note.cell_length + 1))

    def _note(self, photo: SortedPhoto) -> str:
        """The probability of the class that the row shows, if that is among the likeliest."""
        if answer := self.review.answers.get(photo.pixels):
            probability = photo.likeliest.get(answer.class_name or "")
            return "" if probability is None else f"{probability:.0%}"
        return f"group {photo.group}" if photo.group else f"{photo.probability:.0%}"

    def _verdict(self, photo: SortedPhoto) -> Content:
        if answer := self.review.answers.get(photo.pixels):
            is_skipped = answer.class_name is None
            return text("skipped", MUTED) if is_skipped else text(f"✓ {answer.class_name}", _GIVEN)
        if photo.label is not None:
            return line(photo.label, text(" → ", MUTED), photo.class_name)
        return line(text("? " if photo.unknown else "", WARNING), photo.class_name)
