"""The screen that asks for labels, the most useful first, and teaches them to the model."""

import os
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Size

from birt_engine import InputError
from birt_engine.common import counted, some
from birt_engine.models import Review
from birt_engine.runs import Run
from birt_tui.app.models.jobs import Listing, rank_photos
from birt_tui.app.review.choices import ClassPrompt
from birt_tui.app.review.labeller import Labeller
from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import joined, spread, text
from birt_tui.app.widgets.dialogs import Question
from birt_tui.app.widgets.path_prompt import ask_source
from birt_tui.app.widgets.sheet import Sheet
from birt_tui.app.widgets.working import WorkingScreen

_SOURCES = [
    "A folder of new photos, the most worth labelling first.",
    "Or the model's own photos whose labels it doubts.",
]


class ReviewScreen(WorkingScreen):
    """Without a folder it asks what to review, or if it may not ask, takes the doubtful labels."""

    AUTO_FOCUS = "PhotoList"
    BINDINGS: ClassVar = [
        Binding("escape", "back", "Back", tooltip="Unmark, or go back; the answers are saved"),
        Binding("f", "ask", "Folder", tooltip="Review another folder, or the doubtful labels"),
    ]

    def __init__(self, model: str, folder: Path | None = None, asks: bool = True) -> None:
        super().__init__()
        self._folder, self._asks = folder, asks and folder is None
        self._labeller, self._status = Labeller(Review(model)), Sheet(classes="line")
        self._photos = self._labeller.photos
        self._lesson: Run | None = None

    @property
    def review(self) -> Review:
        return self._photos.review

    def compose_body(self) -> ComposeResult:
        yield self._status
        yield self._labeller

    def on_mount(self) -> None:
        self._status.show(self._draw_status)
        if self._asks:
            self.action_ask()
        else:
            self._rank()

    @work
    async def action_ask(self) -> None:
        answers = {"f": "Folder", "d": "Doubtful labels"}
        key, folder = (
            await self.app.push_screen_wait(Question("Review what?", _SOURCES, answers)),
            None,
        )
        if key == "f":
            folder = await ask_source(self.app, "Review a folder", "Photos without labels.")
        if folder or key == "d":
            self._folder, self._asks = folder, False
            self._photos.marked = {}
            self._photos.set_rows([])
            self._rank()
        elif self._asks:
            self.dismiss()

    def _rank(self) -> None:
        self._labeller.when_empty = ""
        self._labeller.redraw()
        job = partial(rank_photos, self.review.run.path, self._folder)
        self.in_process("Loading the model", job, self._list)

    def _list(self, listing: Listing) -> None:
        # If the user has gone on meanwhile, the next key must still mean the photos in sight.
        is_busy = self.review.has_steps or self._photos.marked
        held = list(filter(self._photos.is_open, self._photos.chosen)) if is_busy else []
        try:
            self._photos.set_rows(self.review.to_ask([*held, *listing.photos]), 0)
        except InputError as error:
            self.refused(error)
        self._labeller.when_empty = (
            "The model knows every photo of this folder."
            if self._folder
            else "No label is in doubt."
        )
        if files := listing.unreadable:
            names = some(map(os.path.basename, files))
            self.app.tell(names, f"Left out {counted(len(files), 'unreadable file')}", "warning")
        self._labeller.redraw()
        self._status.redraw()

    def refused(self, error: InputError) -> None:
        super().refused(error)
        self._labeller.when_empty = f"{error}\nPress f to choose again."
        self._labeller.redraw()

    def _draw_status(self, size: Size) -> list[Content]:
        source = self._folder.absolute().name if self._folder else "doubtful labels"
        waiting = sum(map(self._photos.is_open, self._photos.rows))
        untaught = counted(len(self.review.untaught), "answer")
        if self._lesson:
            untaught = counted(len(self._labeller.being_taught), "answer")
        state = f"teaching {untaught}… " if self._lesson else f"{untaught} to teach "
        title = joined([text(f" {self.review.run.record.name}", "bold"), source])
        return [spread(title, joined([text(f"{waiting:,} to go", MUTED), state]), size.width)]

    def on_labeller_changed(self, message: Labeller.Changed) -> None:
        self._status.redraw()
        if message.refusal:
            self.app.tell(message.refusal.message, message.refusal.title, "warning")

    def action_name(self) -> None:
        def use(name: str | None) -> None:
            if name:
                self._labeller.answer((photo, name) for photo in photos)

        if photos := self._photos.chosen:
            title = f"The class of {counted(len(photos), 'photo')}"
            self.app.push_screen(ClassPrompt(title, self.review), use)

    def action_teach(self) -> None:
        def queue(run: Run) -> None:
            self._lesson = run
            self.app.submit(run, show=False)
            self._status.redraw()

        if self._lesson or self.is_working:
            self.app.tell("Wait until the last lesson has ended, and the photos are ranked.")
        elif not (answers := self.review.untaught):
            self.app.tell("There is no answer to teach yet.")
        else:
            self.review.forget_steps()
            self._labeller.being_taught = {answer.pixels for answer in answers}
            self.in_thread(
                "Checking the photos", lambda _: self.review.plan(answers).make_run(), queue
            )

    def poll_changes(self) -> None:
        if self.is_working or not self._lesson or self.app.queue.holds(self._lesson):
            return
        lesson, self._lesson, self._labeller.being_taught = self._lesson, None, ()
        try:
            summary = Run(lesson.path).summary()  # opened again, since it now has its number
            if summary.in_use:
                self._photos.follow(self.review.after_lesson())
                self._rank()
            elif summary.held_back:
                reasons = summary.lesson.objections if summary.lesson else []
                message = " ".join([*reasons, "Your answers are kept, so that you can check them."])
                self.app.tell(message, "The new version is not in use", "error")
        except InputError as error:
            self.refused(error)
        self._status.redraw()

    def action_back(self) -> None:
        if self._photos.marked:
            self._labeller.unmark()
        else:
            super().action_back()
