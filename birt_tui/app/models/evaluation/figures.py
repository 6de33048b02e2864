"""An evaluation in a few figures: the headline, calibration, robustness and its warnings."""

from collections.abc import Iterator
from functools import partial

from textual.app import ComposeResult
from textual.content import Content
from textual.geometry import Size

from birt_engine.common import counted
from birt_engine.runs import Assessment, Run, caveats_of_figure, marks
from birt_tui.app.models.evaluation.tab import ModelTab
from birt_tui.app.themes import HEADING, MUTED, WARNING
from birt_tui.app.widgets.cells import (
    BLANK,
    bar,
    joined,
    left,
    line,
    paragraphs,
    right,
    spread,
    text,
    wrapped,
)
from birt_tui.app.widgets.sheet import Page

_LABEL = 18


def draw_headline(
    run: Run, assessment: Assessment | None, is_own: bool, size: Size
) -> list[Content]:
    name = line(text(run.record.name, "bold"), text(f"  {run.id}", MUTED))
    if assessment is None:
        return [
            left(name, size.width),
            text("It has not been evaluated. Press v to give it labelled images.", MUTED),
        ]
    caveats = [c for c in caveats_of_figure(run.preset) if is_own or c.is_warning]
    figures = [
        line(text("accuracy ", MUTED), text(f"{assessment.accuracy:.2f}{marks(caveats)}", "bold")),
        line(text("balanced ", MUTED), text(f"{assessment.balanced_accuracy:.2f}", "bold")),
    ]
    images, classes = len(assessment.counted), len(assessment.by_class)
    counts = f"{counted(images, 'image')} of {counted(classes, 'class')}"
    source = text(f"{counts}: {assessment.source}", MUTED if is_own else "$text-accent")
    return [spread(name, joined(figures), size.width), left(source, size.width)]


def _gauge(label: str, percent: float, remark: str, width: int) -> Content:
    figure = right(text(f"{percent:.1f}%", "bold"), 7)
    return line(
        left(label, _LABEL),
        bar(percent / 100, min(width // 3, 40)),
        figure,
        text(f"  {remark}", MUTED),
    )


def _draw(run: Run, assessment: Assessment, size: Size) -> Iterator[Content]:
    width = size.width
    yield from paragraphs(f"On {assessment.source}.", width, MUTED)
    caveats = [caveat for caveat in caveats_of_figure(run.preset) if caveat.is_warning]
    for warning in [*(f"! {each}" for each in assessment.warnings), *caveats]:
        yield from wrapped(text(warning, WARNING), width, 2)
    yield from (BLANK, text("Accuracy under corruptions", HEADING))
    for kind, accuracy in assessment.corruptions.items():
        yield _gauge(kind, accuracy, "", width)
    if not assessment.corruptions:
        yield text("Press c to measure it under blur, noise, JPEG and lighting.", MUTED)
    yield from (BLANK, text("Answers that are marked", HEADING))
    wrong = assessment.answered_error
    remark = "" if wrong is None else f"{wrong:.1f}% of the others are wrong"
    yield _gauge("doubtful", assessment.doubtful, remark, width)
    for of_known, whose in ((True, "of its classes"), (False, "of other classes")):
        if (share := assessment.flagged(of_known)) is not None:
            yield _gauge("unknown", share, whose, width)
    if assessment.promise:
        yield from paragraphs(assessment.promise.describe(), width, MUTED)
    error = text(f"  {assessment.calibration_error:.2f} points apart, on average", MUTED)
    yield from (BLANK, line(text("Accuracy by confidence", HEADING), error))
    for each in reversed(assessment.calibration):
        yield _gauge(
            f"{each.confidence:3.0f}% sure", each.accuracy, counted(each.images, "image"), width
        )


class FiguresTab(ModelTab):
    def compose(self) -> ComposeResult:
        yield Page()

    def draw(self, assessment: Assessment) -> None:
        lines = partial(_draw, self.run, assessment)
        self.query_one(Page).show(lambda size: list(lines(size)))
