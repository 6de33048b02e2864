"""The screen that compares two versions of a model, class by class."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content

from birt_engine.runs import Assessment
from birt_tui.app.models.columns import table_heading, table_row
from birt_tui.app.models.state import Version
from birt_tui.app.themes import ERROR, HEADING, MUTED
from birt_tui.app.widgets.cells import BLANK, left, line, paragraphs, text
from birt_tui.app.widgets.sheet import Page
from birt_tui.app.widgets.working import WorkingScreen

_WIDEST = 100
_NOTE = (
    "Accuracy in %, the largest loss first. A photo counts under its class in the later version, "
    "and each version is judged by the labels that it had."
)


class Score(NamedTuple):
    name: str
    photos: int
    before: float | None
    after: float | None

    @property
    def change(self) -> float | None:
        return None if self.before is None or self.after is None else self.after - self.before


def _outcomes(assessment: Assessment | None) -> dict[str, tuple[str, bool]]:
    """By digest, each photo's class and whether the answer was right."""
    pairs = zip(assessment.digests, assessment.verdicts, strict=True) if assessment else ()
    return {digest: (verdict.truth, verdict.is_right) for digest, verdict in pairs}


def _score(name: str, before: list[bool], after: list[bool]) -> Score:
    percents = (100 * fmean(flags) if flags else None for flags in (before, after))
    return Score(name, max(len(before), len(after)), *percents)


def _unshared_classes(
    outcomes: dict[str, tuple[str, bool]], shared: list[str]
) -> dict[str, list[bool]]:
    covered, flags = {outcomes[digest][0] for digest in shared}, defaultdict(list)
    for name, is_right in outcomes.values():
        if name not in covered:
            flags[name].append(is_right)
    return flags


def compare(earlier: Assessment | None, later: Assessment | None) -> list[Score]:
    """First all shared photos, then their classes, then the classes that only one was scored on."""
    before, after = _outcomes(earlier), _outcomes(later)
    shared = [digest for digest in after if digest in before]
    by_class = defaultdict(list)
    for digest in shared:
        by_class[after[digest][0]].append(digest)
    scores = [
        _score(name, [before[d][1] for d in own], [after[d][1] for d in own])
        for name, own in by_class.items()
    ]
    scores += [_score(name, [], own) for name, own in _unshared_classes(after, shared).items()]
    scores += [_score(name, own, []) for name, own in _unshared_classes(before, shared).items()]
    total = _score(
        "All photos that both were scored on", *([o[d][1] for d in shared] for o in (before, after))
    )
    return [total, *sorted(scores, key=lambda score: (score.change is None, score.change))]


def _draw(versions: tuple[Version, Version], scores: list[Score], width: int) -> Iterator[Content]:
    for version in versions:
        yield left(
            line(text(f"Version {version.number}  ", HEADING), version.summary.change or ""), width
        )
    yield from paragraphs(_NOTE, width, MUTED)
    columns = {"Photos": 8, **{f"@{version.number}": 8 for version in versions}, "Change": 8}
    yield from (BLANK, table_heading("Class", columns, width))
    for score in scores:
        figures = [
            "–" if value is None else f"{value:.1f}" for value in (score.before, score.after)
        ]
        change = score.change
        gain = text(f"{change:+.1f}", ERROR if change < 0 else "$text-success") if change else ""
        row = table_row(
            score.name, [text(f"{score.photos:,}", MUTED), *figures, gain], columns, width
        )
        yield row.stylize("bold") if score is scores[0] else row


class CompareVersionsScreen(WorkingScreen):
    AUTO_FOCUS = "Page"
    BINDINGS: ClassVar = [Binding("escape", "back", "Back", tooltip="Go back to the versions")]

    def __init__(self, earlier: Version, later: Version) -> None:
        super().__init__()
        self._versions = earlier, later

    def compose_body(self) -> ComposeResult:
        page = Page(id="version-comparison", classes="pane")
        page.border_title = text(f"Two versions of {self._versions[0].summary.model}")
        yield page

    def on_mount(self) -> None:
        earlier, later = (version.run for version in self._versions)
        self.in_thread(
            "Reading the answers",
            lambda _: compare(earlier.evaluation(), later.evaluation()),
            self._show,
        )

    def _show(self, scores: list[Score]) -> None:
        self.query_one(Page).show(
            lambda size: list(_draw(self._versions, scores, min(size.width, _WIDEST)))
        )
