"""The panes of a review, and the keys that answer for photos."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.message import Message

from birt_engine import InputError
from birt_engine.inference import SortedPhoto
from birt_engine.models import Review
from birt_tui.app.review.choices import (
    MOST_CHOICES,
    choices_for,
    draw_choices,
    marked_album,
)
from birt_tui.app.review.explanation import SIMILAR_TITLE, ExplanationScreen, similar_album
from birt_tui.app.review.photo_list import PhotoList
from birt_tui.app.themes import WARNING
from birt_tui.app.widgets.cells import joined, text
from birt_tui.app.widgets.gallery import Gallery
from birt_tui.app.widgets.pictures import PhotoPane
from birt_tui.app.widgets.sheet import Sheet
from birt_tui.app.widgets.viewer import open_in_viewer


class Labeller(Horizontal):
    SCOPED_CSS = False  # its rules depend on the screen's size
    DEFAULT_CSS = """
    Labeller > Vertical { width: 32; }
    .-wide Labeller > Vertical { width: 1fr; min-width: 36; }
    Labeller #choices { padding: 0 1; }
    Labeller PhotoPane { width: 2fr; height: 1fr; }
    .-narrow Labeller Gallery, Labeller.-comparing PhotoPane { display: none; }
    .-narrow Labeller.-comparing Gallery { display: block; }
    .-wide Labeller.-comparing > Vertical { width: 25%; }
    """
    BINDINGS: ClassVar = [
        Binding("enter", "accept", "Accept", key_display="↵", tooltip="Take the model's answer"),
        Binding("n", "screen.name", "Name", tooltip="Pick any class, or name a new one"),
        Binding("s", "skip", "Skip", tooltip="Leave it without a label"),
        Binding("u,ctrl+z", "undo", "Undo", tooltip="Take the last answer back"),
        Binding("g", "mark_group", "Group", tooltip="Mark its group, to label it at once"),
        Binding("t", "screen.teach", "Teach", tooltip="Teach the answers, and rank the rest again"),
        Binding("e", "explain", "Explain", tooltip="Show where the model sees its class"),
        Binding("v", "compare", "View", tooltip="Switch between the photo and those beside it"),
        Binding("space", "mark", "Mark", tooltip="Mark it, to label several at once"),
        Binding("a", "mark_alike", "Alike", tooltip="Mark all the sure photos of its class"),
        Binding("o", "view", "Open", tooltip="Open it in the system's viewer"),
        Binding("left_square_bracket", "turn(-1)", show=False, tooltip="Page the small photos"),
        Binding("right_square_bracket", "turn(1)", show=False, tooltip="Page the small photos"),
        *(
            Binding(str(n + 1), f"choose({n})", show=False, tooltip="Give it that class")
            for n in range(MOST_CHOICES)
        ),
    ]

    @dataclass
    class Changed(Message):
        refusal: InputError | None = None

    def __init__(self, review: Review) -> None:
        super().__init__()
        self.photos, self._photo = PhotoList(review), PhotoPane()
        self._choices, self._gallery = Sheet("choices", "pane"), Gallery(SIMILAR_TITLE)
        self.being_taught: Collection[str] = ()  # by pixels; those answers cannot change meanwhile
        self.when_empty = ""

    def compose(self) -> ComposeResult:
        yield Vertical(self._choices, self.photos)
        yield self._photo
        yield self._gallery

    def redraw(self) -> None:
        photos, photo, marked = self.photos, self.photos.current, len(self.photos.marked)
        choices = choices_for(photos.chosen, photos.review.new_classes)
        self._choices.border_title = f"All {marked:,} marked are" if marked > 1 else "It is"
        self._choices.show_fitted(partial(draw_choices, choices))
        photos.border_title = f"{photos.cursor + 1:,} of {len(photos.rows):,}" if photo else ""
        photos.refresh()
        doubt = (
            ("like no class" if photo.unknown else "doubtful") if photo and photo.doubtful else ""
        )
        members = len(self._group()) if photo and photo.group else 0
        group = f"g marks {members:,} alike" if members > 1 else ""
        self._photo.present(
            photo.path if photo else "", self.when_empty, joined([text(doubt, WARNING), group])
        )
        if marked:
            self._gallery.present(marked_album(photos.chosen))
        else:
            self._gallery.present(similar_album(photo.nearest) if photo else "")

    def on_row_list_moved(self) -> None:
        self.redraw()

    def answer(self, labels: Iterable[tuple[SortedPhoto, str | None]]) -> None:
        if not (labels := list(labels)):
            return
        try:
            if any(photo.pixels in self.being_taught for photo, _ in labels):
                raise InputError("That answer is being taught", "Correct it with `edit` later.")
            self.photos.review.give(labels)
        except InputError as error:
            self.post_message(self.Changed(error))
            return
        self.photos.move_to_open(self.photos.cursor)
        self.unmark()

    def unmark(self) -> None:
        if self.photos.marked:
            self.photos.marked = {}
            self.remove_class("-comparing")
        self.redraw()
        self.post_message(self.Changed())

    def action_accept(self) -> None:
        self.answer((photo, photo.class_name) for photo in self.photos.chosen)

    def action_skip(self) -> None:
        self.answer((photo, None) for photo in self.photos.chosen)

    def action_choose(self, place: int) -> None:
        choices = choices_for(self.photos.chosen, self.photos.review.new_classes)
        if place < len(choices):
            self.answer((photo, choices[place].class_name) for photo in self.photos.chosen)

    def action_undo(self) -> None:
        try:
            undone = set(self.photos.review.undo())
        except InputError as error:
            self.post_message(self.Changed(error))
            return
        self.photos.move_to_any(undone)
        self.unmark()
        if len(undone) > 1:
            self._mark([photo for photo in self.photos.rows if photo.pixels in undone])

    def action_mark(self) -> None:
        if photo := self.photos.current:
            self.photos.toggle([photo])
            self.photos.action_move(1)
            self.redraw()

    def action_mark_group(self) -> None:
        self._mark(self._group())

    def action_mark_alike(self) -> None:
        if photo := self.photos.current:
            alike = (p for p in self.photos.rows if p.class_name == photo.class_name)
            self._mark([p for p in alike if self.photos.is_open(p) and not (p.doubtful or p.group)])

    def _group(self) -> list[SortedPhoto]:
        group = self.photos.current and self.photos.current.group
        return [
            p for p in self.photos.rows if group and p.group == group and self.photos.is_open(p)
        ]

    def _mark(self, photos: Sequence[SortedPhoto]) -> None:
        """The marked photos come into view, and to the cursor, so that strays can be unmarked."""
        if not photos:
            self.notify("There are no such photos without an answer.")
            return
        self.photos.toggle(photos)
        self.photos.gather_marked()
        self.set_class(bool(self.photos.marked) and self.screen.has_class("-narrow"), "-comparing")
        self.redraw()

    def action_explain(self) -> None:
        if self.photos.current:
            files = [photo.path for photo in self.photos.rows]
            screen = ExplanationScreen(self.photos.review.run, files, self.photos.cursor)
            self.app.push_screen(screen)

    def action_compare(self) -> None:
        self.toggle_class("-comparing")

    def action_turn(self, pages: int) -> None:
        self._gallery.turn(pages)

    def action_view(self) -> None:
        if photo := self.photos.current:
            open_in_viewer(self.app, photo.path)
