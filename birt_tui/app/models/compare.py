"""The screen that compares two versions of a model, class by class."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content

from birt_engine.models import tallies, verdicts_by_digest
from birt_engine.runs import Assessment, Verdict
from birt_engine.runs import events as ev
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


def _score(name: str, tally: ev.Tally) -> Score:
    photos, *right = tally
    return Score(name, photos, *(100 * count / photos if photos else None for count in right))


def _alone(verdicts: Mapping[str, Verdict]) -> list[Score]:
    by_class = tallies(verdicts, dict.fromkeys(verdicts, False))
    return [_score(name, tally)._replace(before=None) for name, tally in by_class.items()]


def compare(earlier: Assessment | None, later: Assessment | None) -> list[Score]:
    """First all shared photos, then their classes, then the classes that only one was scored on."""
    before, after = verdicts_by_digest(earlier), verdicts_by_digest(later)
    shared = tallies(after, {digest: verdict.is_right for digest, verdict in before.items()})
    scores = sorted(map(_score, shared, shared.values()), key=lambda score: score.change or 0)
    kept = {before[digest].truth for digest in before.keys() & after}
    scores += [score for score in _alone(after) if score.name not in shared]
    gone = (score for score in _alone(before) if score.name not in kept)
    scores += [score._replace(before=score.after, after=None) for score in gone]
    return [_score("All photos that both were scored on", ev.Tally.total(shared.values())), *scores]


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
