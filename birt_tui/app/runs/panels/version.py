"""The first panel of a model's version: its photos, classes and accuracy."""

from collections.abc import Iterator

from textual.app import ComposeResult
from textual.content import Content
from textual.geometry import Size

from birt_engine import RunSummary
from birt_engine.common import counted
from birt_engine.runs import collect_results
from birt_tui.app.models.classes import class_rows, draw_class, draw_class_heading
from birt_tui.app.models.facts import draw_facts, draw_warnings, why_unused
from birt_tui.app.runs.panels.lesson import draw_cost
from birt_tui.app.runs.panels.panel import Panel, RunView
from birt_tui.app.themes import HEADING, MUTED, WARNING
from birt_tui.app.widgets.cells import BLANK, line, paragraphs, text, widest, wrapped
from birt_tui.app.widgets.sheet import Page

_WIDEST = 100


def _standing(view: RunView, summary: RunSummary) -> Content | None:
    """Why a finished version does not answer for its model."""
    if view.status != "finished" or summary.in_use:
        return None
    if view.model is None:
        return text("No model here lists this run. In the history, m makes one of it.", WARNING)
    return why_unused(summary, view.model.in_use)


def _classes(view: RunView, summary: RunSummary, width: int) -> Iterator[Content]:
    if (prepared := view.history.prepared) is None:
        waiting = "Each new photo is read and encoded once, which is most of the wait."
        yield from paragraphs(waiting if view.is_active else "", width, MUTED)
        return
    rows = class_rows(prepared, summary)
    rows.sort(key=lambda row: (row.accuracy is None, row.accuracy))
    totals = f"{counted(sum(prepared.train_counts), 'photo')} of {counted(len(rows), 'class')}"
    yield line(
        text(totals, HEADING), text(", the hardest first" if summary.class_accuracy else "", MUTED)
    )
    name_width = widest(row.name for row in rows)
    yield draw_class_heading(width)
    yield from (draw_class(row, row.name, name_width, width) for row in rows)


class VersionPanel(Panel):
    _milestones_drawn = -1

    def compose(self) -> ComposeResult:
        yield Page()

    def draw(self, is_live_update: bool = False) -> None:
        milestones = len(self.view.history.milestones)  # steps change nothing here
        if not is_live_update or milestones != self._milestones_drawn:
            self._milestones_drawn = milestones
            self.query_one(Page).show(self._draw)

    def _draw(self, size: Size) -> list[Content]:
        view, width = self.view, min(size.width, _WIDEST)
        summary = view.run.summarise(collect_results(view.preset, view.history))
        standing = _standing(view, summary)
        cost = list(draw_cost(summary.lesson, width)) if summary.lesson else []
        return [
            *(wrapped(standing, width) if standing else []),
            *draw_facts(summary, width),
            *draw_warnings(summary, width),
            *cost,
            BLANK,
            *_classes(view, summary, width),
            BLANK,
            *paragraphs("\n".join(summary.choices), width, MUTED),
        ]
