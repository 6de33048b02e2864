"""The Try tab: the model's predictions for chosen images, beside a map of the one at the cursor.

A model's map is its explanation. A plain run shows the attention of each of its networks.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from PIL import Image
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.content import Content
from textual.geometry import Size

from birt_engine import InputError
from birt_engine.common import counted, no_progress
from birt_engine.config import Data
from birt_engine.inference import Prediction, heat_over
from birt_engine.runs import Run
from birt_engine.studies import reports
from birt_tui.app.job_process import JobProcess
from birt_tui.app.models import jobs as model_jobs
from birt_tui.app.models.evaluation.tab import ModelTab
from birt_tui.app.models.jobs import Answer, Maps
from birt_tui.app.review.explanation import MAP_TITLE, ExplanationScreen, map_album
from birt_tui.app.themes import ERROR, MUTED, WARNING
from birt_tui.app.widgets.cells import (
    ending,
    joined,
    left,
    line,
    right,
    text,
    widest,
    wrapped,
)
from birt_tui.app.widgets.gallery import Album, Gallery, photo
from birt_tui.app.widgets.row_list import RowList
from birt_tui.app.widgets.sheet import Sheet
from birt_tui.app.widgets.viewer import open_in_viewer

_ATTENTION_TITLE = "The class token's attention"
_CSV_COLUMNS = ("path", "class", "probability", "unknown", "doubtful")


def _attention_album(file: str, maps: Maps, data: Data) -> Album:
    def picture(place: int, side: int) -> Image.Image:
        image = photo(file, side, data)
        return heat_over(image, list(maps.values())[place - 1]) if place else image

    captions, footnote = ["as it is seen", *maps], "yellow is most, in the last block"
    return Album(file, _ATTENTION_TITLE, "", captions, picture, legible_side=8, footnote=footnote)


def _verdict(prediction: Prediction | None) -> Content:
    if prediction is None:
        return text("unreadable", ERROR)
    if prediction.unknown:
        return text("unknown", WARNING)
    doubt = text(" doubtful" if prediction.doubtful else "", WARNING)
    return line(text(prediction.class_name, "bold"), doubt)


class AnswerList(RowList[Answer]):
    BORDER_TITLE = "Answers"
    name_width = 0

    def draw_row(self, row: Answer, width: int) -> Content:
        name_width, answer = min(self.name_width, width * 2 // 5), row.prediction
        chance = f"{answer.probability:.0%} " if answer and not answer.unknown else ""
        name = left(ending(os.path.basename(row.file), name_width), name_width)
        return left(line(name, right(text(chance, MUTED), 6), _verdict(answer)), width)


def answers_csv(answers: Sequence[Answer]) -> str:
    """With the columns of `predict --csv`. An unreadable file has only its path."""
    empty = dict.fromkeys(_CSV_COLUMNS)
    return reports.csv_text(
        [a.prediction.as_json() if a.prediction else empty | {"path": a.file} for a in answers]
    )


class TryTab(ModelTab):
    BINDINGS: ClassVar = [
        Binding("e", "explain", "Explain", tooltip="Show where the model sees its class"),
        Binding("s", "screen.save_answers", "Save", tooltip="Save the answers as CSV"),
        Binding("o", "view", "Open", tooltip="Open the image in the system's viewer"),
    ]

    def __init__(self, run: Run, id: str, process: JobProcess) -> None:
        super().__init__(run, id)
        self._process, self._is_looking = process, False
        self._albums: dict[str, Album | str] = {}  # by file; a text says why there is none

    def compose(self) -> ComposeResult:
        with Container(classes="list-and-pictures"):
            yield AnswerList(classes="pane")
            yield Gallery(MAP_TITLE if self.run.record.model else _ATTENTION_TITLE)
        yield Sheet(classes="detail")

    def on_mount(self) -> None:
        self.query_one(Gallery).present("Press i to try an image, or a folder of them.")

    @property
    def answers(self) -> Sequence[Answer]:
        return self.query_one(AnswerList).rows

    def action_view(self) -> None:
        if answer := self.query_one(AnswerList).current:
            open_in_viewer(self.app, answer.file)

    def action_explain(self) -> None:
        if files := [answer.file for answer in self.answers]:
            cursor = self.query_one(AnswerList).cursor
            self.app.push_screen(ExplanationScreen(self.run, files, cursor))

    def list_answers(self, answers: list[Answer]) -> None:
        self._albums = {a.file: f"Cannot read it: {a.fault}." for a in answers if a.fault}
        listing = self.query_one(AnswerList)
        listing.name_width = widest(os.path.basename(answer.file) for answer in answers)
        unknown = sum(bool(answer.prediction and answer.prediction.unknown) for answer in answers)
        counts = [counted(len(answers), "image"), f"{unknown:,} unknown" if unknown else ""]
        listing.border_title = joined(["Answers", *counts])
        listing.set_rows(answers, 0)
        self.on_row_list_moved()

    def on_row_list_moved(self) -> None:
        self.query_one(Sheet).show_fitted(self._draw_detail)
        if not (answer := self.query_one(AnswerList).current):
            return
        album = self._albums.get(answer.file)
        alone = _attention_album(answer.file, {}, self.run.preset.data)
        self.query_one(Gallery).present(album or replace(alone, title="", footnote="looking…"))
        if album is None and not self._is_looking:
            self._is_looking = True
            self._look(answer.file)

    @work
    async def _look(self, file: str) -> None:
        """One at a time, as cancelling would end the process."""
        run, ask = self.run, self._process.run
        try:
            if run.record.model:
                explanation = await ask(partial(model_jobs.explain, run.path, file), no_progress)
                self._albums[file] = map_album(explanation)
            else:
                maps = await ask(partial(model_jobs.attention, run.path, file), no_progress)
                self._albums[file] = _attention_album(file, maps, run.preset.data)
        except InputError as error:
            self._albums[file] = str(error)
        self._is_looking = False
        self.on_row_list_moved()

    def _draw_detail(self, size: Size) -> list[Content]:
        answer = self.query_one(AnswerList).current
        if not answer or not (prediction := answer.prediction):
            return []
        chances = (line(n, text(f" {p:.1%}", MUTED)) for n, p in prediction.probabilities.items())
        doubt = text("Like no class it knows. Nearest: " if prediction.unknown else "", WARNING)
        name = text(os.path.basename(answer.file), "bold")
        return wrapped(joined([name, line(doubt, joined(chances, ", "))]), size.width)
