"""A run's log: its milestones, notes and warnings."""

from datetime import datetime

from textual.app import ComposeResult
from textual.content import Content
from textual.geometry import Size

from birt_engine.common import counted, format_bytes
from birt_engine.runs import caveats_of_figure
from birt_engine.runs import events as ev
from birt_tui.app.runs.panels.panel import Panel, RunView
from birt_tui.app.themes import ERROR, MUTED, WARNING
from birt_tui.app.widgets.cells import left, line, paragraphs, text
from birt_tui.app.widgets.sheet import Page
from birt_tui.descriptions import describe_milestone

_TIME_WIDTH = 10


def count_warnings(view: RunView) -> int:
    return sum(isinstance(e, ev.Noted) and e.level == "warning" for e in view.history.milestones)


def _entry(view: RunView, event: ev.Event) -> tuple[str, str]:
    """The words, and their style."""
    match event:
        case ev.Noted(level="warning"):
            return f"Warning: {event.text}", WARNING
        case ev.Noted():
            return event.text, ""
        case ev.Prepared():
            classes = counted(len(event.class_names), "class")
            images = f"{sum(event.train_counts):,} training images"
            return f"{classes}, {images}, {event.parameters:,} parameters", ""
        case ev.PhaseBegan():
            return f"Task {event.task + 1}: {event.phase}", MUTED
        case ev.MemoryUpdated():
            held = counted(sum(event.counts), "row")
            return f"The memory holds {held}, {format_bytes(event.stored_bytes)}", ""
        case ev.WeightsSaved():
            return f"Saved the weights, SHA-256 {event.sha256[:16]}…", ""
        case ev.StatusChanged():
            style = ERROR if event.status in ("failed", "diverged") else "bold"
            return f"{event.status.capitalize()}. {event.cause or ''}", style
        case ev.Evaluated() if figure := describe_milestone(event, view.preset):
            caveats = caveats_of_figure(view.preset, event.finetuned)
            return "; ".join([figure, *(caveat.meaning for caveat in caveats)]), ""
    return describe_milestone(event, view.preset) or "", ""


class LogPanel(Panel):
    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._lines: list[Content] = []
        self._drawn_for: object = None
        self._events_drawn = 0

    def compose(self) -> ComposeResult:
        yield Page()

    def on_mount(self) -> None:
        self.query_one(Page).anchor()

    def draw(self, is_live_update: bool = False) -> None:
        self.query_one(Page).show(self._draw)

    def _draw(self, size: Size) -> list[Content]:
        view, width = self.view, size.width - _TIME_WIDTH
        if self._drawn_for != (view.history, width):
            self._drawn_for, self._lines, self._events_drawn = (view.history, width), [], 0
        for event in view.history.milestones[self._events_drawn :]:
            words, style = _entry(view, event)
            clock = text(f"{datetime.fromtimestamp(event.time):%H:%M:%S}", MUTED)
            for index, row in enumerate(paragraphs(words, width, style)):
                self._lines.append(line(left("" if index else clock, _TIME_WIDTH), row))
            self._events_drawn += 1
        unlogged = view.cause if view.cause != view.history.cause else None
        lines = [*self._lines, *paragraphs(unlogged or "", size.width, ERROR)]
        return lines or [text("Nothing has happened yet.", MUTED)]
