"""Accuracy by class, the worst first."""

from collections import Counter
from typing import NamedTuple

from textual.app import ComposeResult
from textual.content import Content
from textual.geometry import Size

from birt_engine.runs import Assessment
from birt_tui.app.models.evaluation.tab import ModelTab
from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import (
    accuracy_colour,
    bar,
    joined,
    left,
    line,
    right,
    text,
    widest,
    wrapped,
)
from birt_tui.app.widgets.row_list import RowList
from birt_tui.app.widgets.sheet import Sheet

_FIGURES_WIDTH = 18
_ROOM_FOR_MISTAKES = 110
_NAMED_MISTAKES = 3


class ClassScore(NamedTuple):
    name: str
    correct: int
    images: int
    mistakes: list[tuple[str, int]]  # the commonest first

    @property
    def share(self) -> float:
        return self.correct / self.images

    def taken_for(self) -> str:
        named = [f"{name} ({count})" for name, count in self.mistakes[:_NAMED_MISTAKES]]
        others = sum(count for _, count in self.mistakes[_NAMED_MISTAKES:])
        return ", ".join(named) + (f" and others ({others})" if others else "")


class ScoreList(RowList[ClassScore]):
    BORDER_TITLE = "Accuracy by class, the worst first"
    BORDER_SUBTITLE = "enter shows its mistakes"
    name_width = 0

    def draw_row(self, row: ClassScore, width: int) -> Content:
        own = width // 2 if width >= _ROOM_FOR_MISTAKES else width
        name_width = min(self.name_width + 1, own - _FIGURES_WIDTH - 6)
        return line(
            left(row.name, name_width),
            bar(row.share, own - name_width - _FIGURES_WIDTH, accuracy_colour(row.share)),
            right(text(f"{row.share:.1%}", "bold"), 7),
            right(text(f"{row.correct}/{row.images} ", MUTED), _FIGURES_WIDTH - 7),
            left(text(f" {row.taken_for()}", MUTED), width - own) if width > own else "",
        )


class ClassesTab(ModelTab):
    def compose(self) -> ComposeResult:
        yield ScoreList(classes="pane")
        yield Sheet(classes="detail")

    def draw(self, assessment: Assessment) -> None:
        scored = []
        for name, answers in assessment.confusion.items():
            mistakes = Counter({other: n for other, n in answers.items() if other != name})
            scored.append(
                ClassScore(
                    name, answers.get(name, 0), sum(answers.values()), mistakes.most_common()
                )
            )
        scores = self.query_one(ScoreList)
        scores.name_width = widest(assessment.confusion)
        scores.set_rows(sorted(scored, key=lambda each: each.share), 0)
        self.on_row_list_moved()

    def on_row_list_moved(self) -> None:
        self.query_one(Sheet).show_fitted(self._draw_detail)

    def on_row_list_chosen(self) -> None:
        if scored := self.query_one(ScoreList).current:
            self.post_message(self.MistakesRequested(scored.name))

    def _draw_detail(self, size: Size) -> list[Content]:
        if not (scored := self.query_one(ScoreList).current):
            return []
        verdict = f"taken for {scored.taken_for()}" if scored.mistakes else "never mistaken"
        return wrapped(joined([text(scored.name, "bold"), text(verdict, MUTED)]), size.width)
