"""A model's photos, all of them or with the doubtful labels first, beside the one at the cursor."""

import os
from functools import partial
from typing import ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.geometry import Size
from textual.widgets import Input

from birt_engine.common import counted
from birt_engine.config import Data
from birt_engine.models import ModelImage, is_unchanged
from birt_tui.app.background import in_background
from birt_tui.app.models.classes import edited_name
from birt_tui.app.models.staged_edits import StagedEdits
from birt_tui.app.models.state import ManageTab, ModelState
from birt_tui.app.themes import MUTED, WARNING
from birt_tui.app.widgets.cells import ending, joined, left, line, spread, text
from birt_tui.app.widgets.dialogs import TextField
from birt_tui.app.widgets.gallery import Album, Gallery, photo
from birt_tui.app.widgets.row_list import RowList
from birt_tui.app.widgets.sheet import Sheet

_SHORTEST_DIGEST = 6


def suggestion_for(image: ModelImage, edits: StagedEdits) -> str | None:
    """The class that the model would give it in place of its label, after the staged edits."""
    suggested = edits.class_after(image.suggested) if image.suggested else None
    return suggested if suggested != edits.class_after(image.class_name) else None


def _album(image: ModelImage, data: Data) -> Album | str:
    """Another photo may lie at its path by now, and must not be shown for it."""
    if (path := image.path) and is_unchanged(path, image.digest):
        return Album(image.digest, "Photo", "", [""], lambda _, side: photo(path, side, data))
    return "The file is gone, moved or changed. The model does not need it."


class PhotoList(RowList[ModelImage]):
    BINDINGS: ClassVar = [
        Binding(
            "d", "screen.doubt", "Doubtful", tooltip="List the likely wrong labels first, or not"
        ),
        Binding("y", "screen.accept", "Accept", tooltip="Relabel the photo as the model suggests"),
        Binding("l", "screen.relabel", "Relabel", tooltip="Give the photo another class"),
        Binding("x,delete", "screen.forget", "Forget", tooltip="Fit the model without the photo"),
    ]

    def __init__(self, edits: StagedEdits) -> None:
        super().__init__(id="photo-list", classes="pane")
        self._edits = edits

    def draw_row(self, row: ModelImage, width: int) -> Content:
        after = self._edits.photos.get(row.digest, self._edits.class_after(row.class_name))
        gone = "forgotten" if row.digest in self._edits.photos else "removed"
        label = edited_name(row.class_name, after, gone)
        if row.digest not in self._edits.photos and (suggested := suggestion_for(row, self._edits)):
            label = line(after or row.class_name, text(f" or {suggested}?", WARNING))
        likely = "" if row.label_probability is None else f"{row.label_probability:.0%}"
        remark, half = (
            text(f"{likely or ('test' if row.role == 'test' else ''):>4} ", MUTED),
            width // 2,
        )
        file = ending(os.path.basename(row.path or row.digest), width - half - 7)
        return spread(line(left(label, half), " ", text(file, MUTED)), remark, width)


class PhotosTab(ManageTab):
    BINDINGS: ClassVar = [
        Binding("slash", "filter", "Filter", tooltip="Filter the photos"),
        Binding("down", "leave_filter", show=False),
        Binding("escape", "clear", "All photos", show=False),
    ]
    ranked: list[ModelImage] | None = None  # the likeliest wrong label first, once asked for
    shows_ranked = False
    _class_name: str | None = None

    def compose(self) -> ComposeResult:
        yield TextField(
            placeholder="/ Filter: a class, part of a path, or test", id="filter", compact=True
        )
        with Horizontal():
            yield PhotoList(self.edits)
            yield Gallery("Photo")
        yield Sheet(classes="detail")

    @property
    def current(self) -> ModelImage | None:
        return self.query_one(PhotoList).current

    def draw(self, state: ModelState, earlier: ModelState | None) -> None:
        if earlier is None or earlier.photos is not state.photos:
            self.ranked, self.shows_ranked, self._class_name = None, False, None
            self._list()

    def show_class(self, name: str) -> None:
        self._class_name = name
        self._list()

    def show_ranked(self, ranked: list[ModelImage] | None) -> None:
        """None goes back to all photos."""
        self.ranked, self.shows_ranked = ranked or self.ranked, ranked is not None
        self._list()

    @on(Input.Changed)
    def _list(self) -> None:
        every = self.state.photos if self.state else []
        photos = self.ranked or [] if self.shows_ranked else every
        if self._class_name:
            photos = [image for image in photos if image.class_name == self._class_name]
        for word in self.query_one(Input).value.casefold().split():
            photos = [
                image
                for image in photos
                if word == image.role
                or word in f"{image.class_name} {image.path}".casefold()
                or (len(word) >= _SHORTEST_DIGEST and image.digest.startswith(word))
            ]
        count = counted(len(photos), "photo")
        count += f" of {self._class_name}" if self._class_name else ""
        listing = self.query_one(PhotoList)
        doubted = sum(i.suggested != i.class_name for i in photos) if self.shows_ranked else None
        listing.border_title = joined([count, "" if doubted is None else f"{doubted:,} doubted"])
        listing.border_subtitle = "%: how likely its label is" if self.shows_ranked else ""
        listing.set_rows(photos, 0)
        self.on_row_list_moved()

    @work(exclusive=True)
    async def on_row_list_moved(self) -> None:
        self.query_one(Sheet).show(self._draw_detail)
        album: Album | str = "No photo matches."
        if self.state and (image := self.current):
            album = await in_background(partial(_album, image, self.state.in_use.run.preset.data))
        self.query_one(Gallery).present(album)

    def _draw_detail(self, size: Size) -> list[Content]:
        if not (image := self.current):
            return []
        role = "a test photo" if image.role == "test" else "learnt"
        if image.role == "train" and not image.in_memory:
            role += ", but past the budget"
        facts = f"{role} · since version {image.version} · {image.digest[:8]}"
        about = joined([text(image.class_name, "bold"), text(facts, MUTED)])
        return [text(ending(image.path or "", size.width)), left(about, size.width)]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        field = self.query_one(Input)
        return action != "clear" or bool(self._class_name or field.value or field.has_focus)

    def action_filter(self) -> None:
        self.query_one(Input).focus()

    @on(Input.Submitted)
    def action_leave_filter(self) -> None:
        self.take_focus()

    def action_clear(self) -> None:
        self._class_name = None
        self.query_one(Input).clear()
        self.take_focus()
        self._list()
