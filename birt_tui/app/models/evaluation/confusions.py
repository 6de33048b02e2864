"""The commonest mistakes, each with its misjudged images."""

import os
from collections import Counter
from dataclasses import replace
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.content import Content

from birt_engine import InputError
from birt_engine.common import counted
from birt_engine.data import local_file
from birt_engine.runs import Assessment, Confusion
from birt_tui.app.background import in_background
from birt_tui.app.models.evaluation.tab import ModelTab
from birt_tui.app.review.explanation import ExplanationScreen
from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import joined, left, line, right, text, widest, wrapped
from birt_tui.app.widgets.gallery import PAGE_KEYS, Album, Gallery, photo
from birt_tui.app.widgets.row_list import RowList
from birt_tui.app.widgets.sheet import Sheet


def _exists(file: str) -> bool:
    try:
        return os.path.isfile(local_file(file))
    except (InputError, OSError):  # its archive cannot be unpacked
        return False


class ConfusionList(RowList[Confusion]):
    name_width = 0

    def draw_row(self, row: Confusion, width: int) -> Content:
        count = right(text(f"{len(row.verdicts):,} ×", "bold"), 5)
        room = width - count.cell_length - 4
        # The columns line up, unless a name would be cut for that.
        needs = widest([row.truth]), widest([row.predicted])
        first = max(min(self.name_width, room - needs[1]), min(needs[0], room // 2))
        return line(
            count,
            " ",
            left(row.truth, first),
            text(" → ", MUTED),
            left(row.predicted, room - first),
        )


class ConfusionsTab(ModelTab):
    BINDINGS: ClassVar = [
        Binding("a", "all", "All classes", tooltip="List every mistake"),
        Binding("e", "explain", "Explain", tooltip="Show where the model sees the wrong class"),
        *PAGE_KEYS,
    ]
    _confusions: tuple[Confusion, ...] = ()
    _only: str | None = None

    def compose(self) -> ComposeResult:
        yield Sheet(id="most-confused")
        with Container(classes="list-and-pictures"):
            yield ConfusionList(classes="pane")
            yield Gallery("Misjudged images")

    def draw(self, assessment: Assessment) -> None:
        self._confusions = tuple(assessment.confusions)
        pairs = Counter[tuple[str, ...]]()
        for truth, predicted, verdicts in self._confusions:
            pairs[tuple(sorted((truth, predicted)))] += len(verdicts)
        headline = text("No image was misjudged.")
        for pair, count in pairs.most_common(1):
            names = joined((text(name, "bold") for name in pair), " and ")
            both_ways = text(f", in {counted(count, 'image')}", MUTED)
            headline = line(text("Most confused: ", MUTED), names, both_ways)
        self.query_one(Sheet).show_fitted(lambda size: wrapped(headline, size.width))
        self.narrow_to(None)

    def narrow_to(self, truth: str | None, predicted: str | None = None) -> None:
        self._only, rows = truth, [c for c in self._confusions if truth in (None, c.truth)]
        listing = self.query_one(ConfusionList)
        listing.name_width = widest(row.truth for row in rows)
        listing.border_title = "Images, their class → the answer" + (
            " (one class)" if truth else ""
        )
        listing.set_rows(rows, next((n for n, r in enumerate(rows) if r.predicted == predicted), 0))
        self.refresh_bindings()
        self.on_row_list_moved()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "all" or self._only is not None

    def action_all(self) -> None:
        self.narrow_to(None)

    def action_turn(self, pages: int) -> None:
        self.query_one(Gallery).turn(pages)

    def on_row_list_moved(self) -> None:
        self._show_images()

    async def _files(self) -> list[str]:
        """Of the mistake at the cursor, those that are still there."""
        confusion = self.query_one(ConfusionList).current
        named = [v.file for v in confusion.verdicts if v.file] if confusion else []
        return await in_background(lambda: list(filter(_exists, named)))

    @work(exclusive=True)
    async def _show_images(self) -> None:
        confusion, gallery = self.query_one(ConfusionList).current, self.query_one(Gallery)
        if confusion is None:
            gallery.present("None.")
        elif files := await self._files():
            captions, data = list(map(os.path.basename, files)), self.run.preset.data
            words = "Misjudged images", "the surest first", captions
            album = Album(files, *words, lambda n, side: photo(files[n], side, data))
            gallery.present(replace(album, footnote="enter tries them"))
        elif file := confusion.verdicts[0].file:
            gallery.present(f"Their files have moved or gone, such as {file}.")
        else:
            gallery.present("These images have no files of their own.")

    @work
    async def on_row_list_chosen(self) -> None:
        if files := await self._files():
            self.post_message(self.PredictionRequested(files))

    @work
    async def action_explain(self) -> None:
        if files := await self._files():
            self.app.push_screen(ExplanationScreen(self.run, files))
