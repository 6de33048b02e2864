"""What a lesson teaches, what it cost, and the chain of lessons before it."""

from collections.abc import Iterator, Sequence

from textual.app import ComposeResult
from textual.content import Content
from textual.geometry import Size

from birt_engine.common import format_percent
from birt_engine.runs import LessonCost, Link, collect_results
from birt_tui import descriptions
from birt_tui.app.runs.panels.panel import Panel
from birt_tui.app.themes import ERROR, HEADING, MUTED
from birt_tui.app.widgets.cells import BLANK, Piece, left, line, paragraphs, right, text, wrapped
from birt_tui.app.widgets.sheet import Page

_FIGURE = 10
_WIDEST = 100


def _row(label: Piece, figures: Sequence[Piece], width: int) -> Iterator[Content]:
    room = width - 3 * _FIGURE
    first, *others = wrapped(label, room, indent=2)
    yield line(left(first, room), *(right(figure, _FIGURE) for figure in figures))
    yield from others


def _heading(title: str, columns: list[str], width: int) -> Iterator[Content]:
    yield from _row(text(title, HEADING), [text(name, MUTED) for name in columns], width)


def _change(label: str, before: float | None, after: float | None, width: int) -> Iterator[Content]:
    change = text("")
    if before is not None and after is not None:
        change = text(f"{after - before:+.2f}", ERROR if after < before else "$text-success")
    yield from _row(
        label, [format_percent(before), text(format_percent(after), "bold"), change], width
    )


def draw_cost(cost: LessonCost, width: int) -> Iterator[Content]:
    for label, names in descriptions.lesson_classes(cost):
        yield from wrapped(text(f"{label}: {', '.join(names)}", MUTED), width, indent=2)
    for title, changes in descriptions.lesson_tables(cost).items():
        if any(after is not None for _, after in changes.values()):
            yield from (BLANK, *_heading(title, ["Before", "After", "Change"], width))
        for label, (before, after) in changes.items():
            if after is not None:
                yield from _change(label, before, after, width)
    if not cost.suffered and cost.old_before is not None:
        yield from (BLANK, text("No earlier class lost accuracy."))


def _chain(chain: list[Link], width: int) -> Iterator[Content]:
    yield from _heading(descriptions.CHAIN_TITLE, descriptions.CHAIN_COLUMNS, width)
    for link in chain:
        name = line(text(f"{link.id}  ", MUTED), link.name)
        yield from _row(name, descriptions.chain_figures(link), width)


class LessonPanel(Panel):
    def compose(self) -> ComposeResult:
        yield Page()

    def draw(self, is_live_update: bool = False) -> None:
        self.query_one(Page).show(self._draw)

    def _draw(self, size: Size) -> list[Content]:
        run, width = self.view.run, min(size.width, _WIDEST)
        summary = run.summarise(collect_results(run.preset, self.view.history))
        later = paragraphs("What the lesson cost shows here once it has ended.", width, MUTED)
        cost = draw_cost(summary.lesson, width) if summary.lesson else later
        return [*cost, BLANK, *_chain(summary.chain, width)]
