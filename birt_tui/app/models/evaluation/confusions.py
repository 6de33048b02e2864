"""The commonest mistakes, each with its misjudged images."""

import os
from collections import Counter
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.content import Content

from birt_engine.runs import Assessment, Confusion
from birt_tui.app.background import in_background
from birt_tui.app.models.evaluation.tab import ModelTab
from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import joined, left, line, plural, right, text, widest, wrapped
from birt_tui.app.widgets.gallery import PAGE_KEYS, Album, Gallery, photo
from birt_tui.app.widgets.row_list import RowList
from birt_tui.app.widgets.sheet import Sheet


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
            both_ways = text(f", in {plural(count, 'image')}", MUTED)
            headline = line(text("Most confused: ", MUTED), names, both_ways)
        self.query_one(Sheet).show_fitted(lambda size: wrapped(headline, size.width))
        self.narrow_to(None)

    def narrow_to(self, truth: str | None, predicted: str | None = None) -> None:
        self._only, rows = truth, [c for c in self._confusions if truth in (None, c.truth)]
        listing = self.query_one(ConfusionList)
        listing.name_width = widest(row.truth for row in rows)
        listing.border_title = "Images, their class → the answer" + " (one class)" * bool(truth)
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

    @work(exclusive=True)
    async def _show_images(self) -> None:
        confusion, gallery = self.query_one(ConfusionList).current, self.query_one(Gallery)
        named = [v.file for v in confusion.verdicts if v.file] if confusion else []
        files = await in_background(lambda: list(filter(os.path.isfile, named)))
        if confusion is None:
            gallery.present("None.")
        elif not files:
            gone = f"Their files have moved or gone, such as {named[0]}." if named else ""
            gallery.present(gone or "These images have no files of their own.")
        else:
            captions, data = list(map(os.path.basename, files)), self.run.preset.data
            title, remark = "Misjudged images", "the surest first"
            footnote = "enter tries them"
            gallery.present(
                Album(
                    files,
                    title,
                    remark,
                    captions,
                    lambda n, side: photo(files[n], side, data),
                    footnote=footnote,
                )
            )

    @work
    async def on_row_list_chosen(self) -> None:
        confusion = self.query_one(ConfusionList).current
        named = [v.file for v in confusion.verdicts if v.file] if confusion else []
        if files := await in_background(lambda: list(filter(os.path.isfile, named))):
            self.post_message(self.PredictionRequested(files))
