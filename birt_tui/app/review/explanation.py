"""The screen that shows why a model gave its answer. The key `e` opens it wherever one is shown."""

import asyncio
import os
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from PIL import Image
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.geometry import Size

from birt_engine import InputError
from birt_engine.common import no_progress
from birt_engine.inference import Explanation, SimilarPhoto, heat_over, read_similar
from birt_engine.runs import Run
from birt_tui.app.base_screen import MainScreen
from birt_tui.app.models import jobs
from birt_tui.app.widgets.gallery import Album, Gallery
from birt_tui.app.widgets.pictures import fitted

MAP_TITLE, SIMILAR_TITLE = "Where it sees the class", "Nearest known photos"


def map_album(explanation: Explanation) -> Album:
    def picture(_: int, side: int) -> Image.Image:
        return heat_over(fitted(explanation.path, Size(side, side)), explanation.map)

    name, captions = os.path.basename(explanation.path), [explanation.describe()]
    return Album(explanation, MAP_TITLE, name, captions, picture, footnote="yellow is most")


def similar_album(photos: Sequence[SimilarPhoto]) -> Album | str:
    if not photos:
        return "Only a model that `learn` made can find them."
    captions = [f"{photo.class_name} {photo.similarity:.2f}" for photo in photos]
    return Album(photos, SIMILAR_TITLE, "", captions, lambda n, side: read_similar(photos[n], side))


class ExplanationScreen(MainScreen):
    BINDINGS: ClassVar = [
        Binding("escape,e", "dismiss", "Back", tooltip="Go back"),
        Binding("left", "move(-1)", show=False, tooltip="Explain another of the images"),
        Binding("right", "move(1)", "Next", tooltip="Explain another of the images"),
    ]

    def __init__(self, run: Run, files: Sequence[str], place: int = 0) -> None:
        super().__init__()
        self._run, self._files, self._place = run, files, place
        self._map, self._similar = Gallery(MAP_TITLE), Gallery(SIMILAR_TITLE)

    def compose_body(self) -> ComposeResult:
        yield Horizontal(self._map, self._similar)

    def on_mount(self) -> None:
        self._explain()

    def action_move(self, step: int) -> None:
        self._place = (self._place + step) % len(self._files)
        self._explain()

    @work(exclusive=True)
    async def _explain(self) -> None:
        self._map.present("Looking…")
        self._similar.present("")
        job = partial(jobs.explain, self._run.path, self._files[self._place])
        try:  # cancelling the job would end its process, which takes seconds to start again
            explanation = await asyncio.shield(self.app.model_process.run(job, no_progress))
        except InputError as error:
            self._map.present(str(error))
        else:
            self._map.present(map_album(explanation))
            self._similar.present(similar_album(explanation.similar))
