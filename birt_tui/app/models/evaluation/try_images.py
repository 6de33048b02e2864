"""The Try tab: the model's predictions for chosen images, with its attention maps."""

import os
from collections.abc import Sequence
from functools import partial
from typing import ClassVar, cast

from PIL import Image, ImageOps
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.content import Content
from textual.geometry import Size

from birt_engine import InputError
from birt_engine.common import no_progress
from birt_engine.config import Data
from birt_engine.runs import Run
from birt_engine.studies import reports
from birt_tui.app.job_process import JobProcess
from birt_tui.app.models import jobs as model_jobs
from birt_tui.app.models.evaluation.tab import ModelTab
from birt_tui.app.models.jobs import Answer, Maps
from birt_tui.app.themes import ERROR, MUTED, WARNING
from birt_tui.app.widgets.cells import (
    ending,
    joined,
    left,
    line,
    plural,
    right,
    text,
    widest,
    wrapped,
)
from birt_tui.app.widgets.gallery import Album, Gallery, photo
from birt_tui.app.widgets.row_list import RowList
from birt_tui.app.widgets.sheet import Sheet
from birt_tui.app.widgets.viewer import open_in_viewer

_HEAT = 0.7  # its share of an overlay, against the image's


def heat_over(image: Image.Image, grid: list[list[float]]) -> Image.Image:
    """From no attention, which is dark, to the most that any pixel has."""
    heat = Image.new("F", (len(grid[0]), len(grid)))
    heat.putdata([weight for row in grid for weight in row])
    heat = heat.resize(image.size, Image.Resampling.BOX)
    peak = cast(float, heat.getextrema()[1]) or 1
    shades = heat.point(lambda weight: weight * 255 / peak).convert("L")
    coloured = ImageOps.colorize(shades, "#000018", "#fff6a0", "#e0402a", midpoint=100)
    return Image.blend(image.convert("L").convert("RGB"), coloured, _HEAT)


def _album(file: str, maps: Maps, data: Data, footnote: str) -> Album:
    def picture(place: int, side: int) -> Image.Image:
        image = photo(file, side, data)
        return heat_over(image, list(maps.values())[place - 1]) if place else image

    title, captions = "The class token's attention", ["as it is seen", *maps]
    return Album(file, title, "", captions, picture, legible_side=8, footnote=footnote)


def _verdict(answer: Answer) -> Content:
    if not answer.likeliest:
        return text("unreadable", ERROR)
    return text("unknown", WARNING) if answer.unknown else text(answer.likeliest[0][0], "bold")


class AnswerList(RowList[Answer]):
    BORDER_TITLE = "Answers"
    name_width = 0

    def draw_row(self, row: Answer, width: int) -> Content:
        name_width = min(self.name_width, width * 2 // 5)
        chance = f"{row.likeliest[0][1]:.0%} " if row.likeliest and not row.unknown else ""
        name = left(ending(os.path.basename(row.file), name_width), name_width)
        return left(line(name, right(text(chance, MUTED), 6), _verdict(row)), width)


def answers_csv(answers: Sequence[Answer]) -> str:
    """With the columns of `predict --csv`. An unreadable file has only its path."""
    columns = ("path", "class", "probability", "unknown")
    rows = ((a.file, *next(iter(a.likeliest), (None, None)), a.unknown) for a in answers)
    return reports.csv_text([dict(zip(columns, row, strict=True)) for row in rows])


class TryTab(ModelTab):
    BINDINGS: ClassVar = [
        Binding("s", "screen.save_answers", "Save", tooltip="Save the answers as CSV"),
        Binding("o", "view", "Open", tooltip="Open the image in the system's viewer"),
    ]

    def __init__(self, run: Run, id: str, process: JobProcess) -> None:
        super().__init__(run, id)
        self._process, self._is_looking = process, False
        self._maps: dict[str, Maps | InputError] = {}

    def compose(self) -> ComposeResult:
        with Container(classes="list-and-pictures"):
            yield AnswerList(classes="pane")
            yield Gallery("The class token's attention")
        yield Sheet(classes="detail")

    def on_mount(self) -> None:
        self.query_one(Gallery).present("Press i to try an image, or a folder of them.")

    @property
    def answers(self) -> Sequence[Answer]:
        return self.query_one(AnswerList).rows

    def action_view(self) -> None:
        if answer := self.query_one(AnswerList).current:
            open_in_viewer(self.app, answer.file)

    def list_answers(self, answers: list[Answer]) -> None:
        self._maps = {}  # a file may have changed
        listing = self.query_one(AnswerList)
        listing.name_width = widest(os.path.basename(answer.file) for answer in answers)
        unknown = sum(bool(answer.unknown) for answer in answers)
        counts = [plural(len(answers), "image"), f"{unknown:,} unknown" * bool(unknown)]
        listing.border_title = joined(["Answers", *counts])
        listing.set_rows(answers, 0)
        self.on_row_list_moved()

    def on_row_list_moved(self) -> None:
        self.query_one(Sheet).show_fitted(self._draw_detail)
        if not (answer := self.query_one(AnswerList).current):
            return
        gallery, maps = self.query_one(Gallery), self._maps.get(answer.file)
        if answer.fault or isinstance(maps, InputError):
            gallery.present(f"Cannot read it: {answer.fault}." if answer.fault else str(maps))
            return
        footnote = "brighter is more, in the last block" if maps else "looking…"
        gallery.present(_album(answer.file, maps or {}, self.run.preset.data, footnote))
        if maps is None and not self._is_looking:
            self._is_looking = True
            self._look(answer.file)

    @work
    async def _look(self, file: str) -> None:
        """One at a time, as cancelling would end the process."""
        try:
            look = partial(model_jobs.attention, self.run.path, file)
            self._maps[file] = await self._process.run(look, no_progress)
        except InputError as error:
            self._maps[file] = error
        self._is_looking = False
        self.on_row_list_moved()

    def _draw_detail(self, size: Size) -> list[Content]:
        if not (answer := self.query_one(AnswerList).current):
            return []
        chances = (line(name, text(f" {chance:.1%}", MUTED)) for name, chance in answer.likeliest)
        doubt = text("Like no class it knows. Nearest: " * bool(answer.unknown), WARNING)
        name = text(os.path.basename(answer.file), "bold")
        return wrapped(joined([name, line(doubt, joined(chances, ", "))]), size.width)
