"""The line above every screen: where you are, and what trains meanwhile."""

from textual import events
from textual.content import Content
from textual.geometry import Size

from birt_tui.training_queue import TrainingQueue
from birt_tui.widgets.cells import MUTED, WARNING, joined, left, line, spread, text, widest
from birt_tui.widgets.sheet import Sheet

_BRAND = " birt-tui  "
_MODES = {"presets": " f2 Presets ", "run": " f3 Run ", "history": " f4 History "}


class TopBar(Sheet):
    def __init__(self, mode: str, queue: TrainingQueue) -> None:
        super().__init__()
        self._mode, self._queue = mode, queue

    def on_mount(self) -> None:
        self.show(self._draw)

    def _draw(self, size: Size) -> list[Content]:
        tabs = [
            text(label, "bold $background on $primary" if mode == self._mode else MUTED)
            for mode, label in _MODES.items()
        ]
        start = line(text(_BRAND, "bold $text-primary"), *tabs)
        return [spread(start, self._activity(size.width - start.cell_length - 2), size.width - 1)]

    def _activity(self, width: int) -> Content:
        if not (job := self._queue.active):
            return Content("")
        if self._queue.halt_cause:
            return text("Saving the run, then quitting…", WARNING)
        waiting = len(self._queue.waiting)
        state = joined([f"{job.progress:.0%}", text(f"{waiting} queued" * bool(waiting), MUTED)])
        name = job.run.record.name
        room = min(widest([name]), width - state.cell_length - 3)
        symbol = text("‖ ", WARNING) if job.control.pause_requested else text("● ", "$text-primary")
        return line(symbol, left(name, room), " ", state)

    def on_click(self, event: events.Click) -> None:
        start = len(_BRAND)
        for mode, label in _MODES.items():
            if start <= event.x < start + len(label):
                self.app.switch_mode(mode)
            start += len(label)
