"""What was found in a folder of images, and the widgets that show it."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from textual.content import Content
from textual.geometry import Size

from birt_engine import InputError
from birt_engine.common import Progress, format_bytes
from birt_engine.config import Data
from birt_engine.data import Ambiguity, Survey, survey_path
from birt_engine.studies.reports import forecast_time, paced_runs
from birt_engine.training import Plan, encoding_cost
from birt_tui.app.presets.explanations import rough_time, time_basis
from birt_tui.app.themes import ERROR, HEADING, MUTED, WARNING
from birt_tui.app.widgets.cells import (
    Piece,
    joined,
    left,
    line,
    paragraphs,
    right,
    text,
    widest,
    wrapped,
)
from birt_tui.app.widgets.gallery import Album, photo
from birt_tui.app.widgets.row_list import RowList

MOST_OPTIONS = 9  # as many as have a key
NEW, KNOWN, DOUBTFUL = text("new", "$text-success"), text("known", MUTED), text("?", WARNING)


class FoundClass(NamedTuple):
    name: str
    mark: Content  # whether it is new
    images: int
    uses: str  # how they are divided, once that is known
    files: list[str]

    def divided(self, train: int, evaluation: int) -> Self:
        uses = f"{train:,} to train on, {evaluation:,} to evaluate on"
        return self._replace(images=train + evaluation, uses=uses)

    def album(self, data: Data) -> Album:
        files = self.files
        numbers = [str(number + 1) for number in range(len(files))]
        return Album(
            (files, data), "Images", "", numbers, lambda n, side: photo(files[n], side, data)
        )


@dataclass
class Findings:
    data: Data = field(default_factory=Data)
    headline: list[Piece] = field(default_factory=list)
    classes: list[FoundClass] = field(default_factory=list)
    ambiguities: list[Ambiguity] = field(default_factory=list)
    refusal: InputError | None = None
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_time(self, plan: Plan) -> None:
        time = forecast_time(plan, paced_runs())
        self.headline.append(text(rough_time(time.seconds), "bold"))
        cost = encoding_cost(plan)
        cache = f" The cache takes {format_bytes(cost.disk_bytes)}." if cost else ""
        self.notes.append(f"Time: {time_basis(time)}{cache}")


def survey_findings(path: Path, data: Data, known: Collection[str], progress: Progress) -> Findings:
    """From the names of the files alone."""
    survey = survey_path(path, data, progress, known)
    files = _files_by_class(survey)
    classes = [
        FoundClass(name, KNOWN if name in known else NEW, len(files[name]), "", files[name])
        for name in survey.class_names
    ]
    layout = f"Read as {'; '.join(survey.layout)}." if survey.layout else ""
    findings = Findings(data, [], classes, survey.ambiguities, None, survey.warnings, [layout])
    try:
        survey.refuse()
    except InputError as error:
        findings.refusal = error
    return findings


def _files_by_class(survey: Survey) -> dict[str, list[str]]:
    """Training images first, and none of those that serve only for tuning."""
    files = defaultdict(list)
    for row in sorted(survey.rows, key=lambda row: row.split != "train"):
        if row.split != "validation":
            files[row.class_name].append(row.file)
    return files


def draw_findings(findings: Findings, size: Size) -> list[Content]:
    """What needs an answer comes first."""
    width, ambiguities = size.width, findings.ambiguities
    lines = wrapped(joined(findings.headline), width) if findings.headline else []
    lines += _draw_ambiguity(ambiguities[0], width) if ambiguities else []
    told = set(map(str, ambiguities))
    if refusal := findings.refusal:
        lines += paragraphs(f"× {refusal.title}", width, f"bold {ERROR}")
        reasons = [reason for reason in refusal.message.splitlines() if reason not in told]
        return lines + paragraphs("\n".join(reasons), width)
    for warning in findings.warnings:
        lines += [] if warning in told else wrapped(text(f"! {warning}", WARNING), width, indent=2)
    return lines + paragraphs("\n".join(findings.notes), width, MUTED)


def _draw_ambiguity(ambiguity: Ambiguity, width: int) -> Iterator[Content]:
    yield from wrapped(text(f"? {ambiguity.text} Press a number:", WARNING), width, indent=2)
    for number, option in enumerate(ambiguity.options[:MOST_OPTIONS], 1):
        key, state = (
            text(f"  [{number}] ", HEADING),
            text(" (as now)" if option.taken else "", MUTED),
        )
        yield from wrapped(line(key, option.description, state), width, indent=6)


class FoundList(RowList[FoundClass]):
    BORDER_TITLE = "Classes, and their images"
    _mark_width = 0

    def show(self, classes: list[FoundClass]) -> None:
        self._mark_width = widest(found.mark.plain for found in classes) + 1
        self.styles.width = widest(found.name for found in classes) + self._mark_width + 11
        self.set_rows(classes)

    def draw_row(self, row: FoundClass, width: int) -> Content:
        name = left(row.name, width - self._mark_width - 7)
        return line(left(row.mark, self._mark_width), name, right(f"{row.images:,}", 6))
