"""A screen with slow work, one piece at a time: it shows the progress, and esc cancels."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from textual.app import ComposeResult
from textual.content import Content
from textual.geometry import Size
from textual.worker import Worker

from birt_engine import InputError
from birt_engine.common import Progress, format_duration
from birt_tui.app.background import with_progress
from birt_tui.app.base_screen import MainScreen
from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import bar, line, spread, text
from birt_tui.app.widgets.sheet import Sheet

Result = TypeVar("Result")


class WorkingScreen(MainScreen):
    def __init__(self) -> None:
        super().__init__()
        self._work: Worker[None] | None = None
        self._progress, self._since = ("", 0, 0), 0.0
        self._progress_line = Sheet(id="progress", classes="line")

    def compose_foot(self) -> ComposeResult:
        yield self._progress_line

    @property
    def is_working(self) -> bool:
        return self._work is not None

    def in_thread(
        self, activity: str, work: Callable[[Progress], Result], use: Callable[[Result], object]
    ) -> None:
        """Runs work that needs no torch."""
        self._begin(activity, partial(with_progress, work), use)

    def in_process(
        self, activity: str, job: Callable[[Progress], Result], use: Callable[[Result], object]
    ) -> None:
        """Runs work that needs torch in the second process."""
        self._begin(activity, partial(self.app.model_process.run, job), use)

    def _begin(
        self,
        activity: str,
        work: Callable[[Progress], Awaitable[Result]],
        use: Callable[[Result], object],
    ) -> None:
        async def follow() -> None:
            try:
                result = await work(self._note)
            except InputError as error:
                self._follow(None)
                self.refused(error)
            else:
                self._follow(None)
                use(result)

        self._progress, self._since = (activity, 0, 0), time.monotonic()
        self._follow(self.run_worker(follow, group="work", exclusive=True))

    def _note(self, activity: str, done: int, total: int) -> None:
        """Called on another thread. The next tick shows it."""
        self._progress = activity, done, total

    def _follow(self, worker: Worker[None] | None) -> None:
        self._work = worker
        self._progress_line.display = worker is not None
        self._progress_line.show(self._draw_progress)
        self.offer_actions()

    def tick(self) -> None:
        super().tick()
        self._progress_line.redraw()

    def _draw_progress(self, size: Size) -> list[Content]:
        activity, done, total = self._progress
        share = line(bar(done / total, size.width // 5), f"{done / total:5.0%}  ") if total else ""
        clock = f"{format_duration(time.monotonic() - self._since)} · esc cancels"
        activity += f" {done:,}" if done and not total else ""
        return [spread(f"{activity}…", line(share, text(clock, MUTED)), size.width)]

    def refused(self, error: InputError) -> None:
        self.app.refuse(error)

    def cancelled(self) -> None:
        self.app.tell("Cancelled.")

    def abandon_work(self) -> None:
        if self._work:
            self._work.cancel()
            self._follow(None)

    def action_back(self) -> None:
        if self.is_working:
            self.abandon_work()
            self.cancelled()
        else:
            self.dismiss()
