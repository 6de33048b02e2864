"""A report as the plain text of its tables, which each format then escapes in its own way."""

from collections.abc import Sequence
from typing import NamedTuple

from birt_engine.common.text import format_bytes, printable
from birt_engine.runs.caveats import CAVEATS, caveats_of_figure, marks
from birt_engine.runs.summary import headline_variant
from birt_engine.studies.reports.measures import OWN, Estimate, format_measure, heading
from birt_engine.studies.reports.rows import CONFIDENCE, Difference, Report, Row, paired_difference

_UNTUNED = "† The model is not fine-tuned: the figures before and after are the same."


class Table(NamedTuple):
    headings: list[str]
    cells: list[list[str]]  # the first of each row is its label
    caption: str
    notes: list[str]
    warnings: list[str]
    text_columns: int = 1  # the others hold numbers


def lay_out_all(report: Report, measures: Sequence[str]) -> list[Table]:
    """The table of means, and those that the report asks for. Each has all the warnings."""
    tables = [lay_out(report, measures)]
    if report.each_seed:
        tables.append(_lay_out_seeds(report, measures))
    if report.reference:
        tables.append(_lay_out_differences(report, report.reference, measures))
    return tables


def lay_out(report: Report, measures: Sequence[str]) -> Table:
    """The table of means."""
    first = ["Experiment", "n"] if report.by_seeds else ["Run", "Status"]
    cells = [
        [
            _label(row),
            str(len(row.counted)) if report.by_seeds else row.example.status,
            *(format_estimate(key, row.estimate(key)) for key in measures),
            "–" if row.state_bytes is None else format_bytes(row.state_bytes),
            "–" if row.buffer_rows is None else f"{row.buffer_rows:,}",
        ]
        for row in report.rows
    ]
    splits = sorted({row.example.evaluated_on for row in report.rows})
    datasets = ", ".join(dict.fromkeys(row.example.preset.data.dataset for row in report.rows))
    spread = ": mean ± sample standard deviation over n seeds" if report.by_seeds else ""
    caption = (
        f"Percent on the {' or '.join(splits)} images of {datasets}{spread}. "
        "Figures are after fine-tuning (FT) unless headed otherwise. "
        "Memory is the size of all that a method stores between tasks, not counting network "
        "weights. Rows is the number of images that it keeps for replay."
    )
    if own := [heading(key) for key in measures if key.startswith(OWN)]:
        caption += f" Logged by the method, in its own units: {', '.join(own)}."
    return _table(report, [*first, *map(heading, measures), "Memory", "Rows"], cells, caption)


def _lay_out_seeds(report: Report, measures: Sequence[str]) -> Table:
    cells = [
        [_label(row), str(seed), *map(format_measure, measures, values)]
        for row in report.rows
        for seed, *values in zip(row.seeds, *map(row.values, measures), strict=True)
    ]
    headings = ["Experiment", "Seed", *map(heading, measures)]
    return _table(report, headings, cells, "The figures of each seed.")


def _lay_out_differences(report: Report, reference: Row, measures: Sequence[str]) -> Table:
    cells = [
        [
            _label(row),
            heading(key),
            *format_difference(key, paired_difference(row, reference, key)),
        ]
        for key in measures
        for row in report.rows
        if row is not reference
    ]
    headings = ["Experiment", "Metric", "Pairs", "Difference", f"{CONFIDENCE:.0%} interval", "p"]
    caption = (
        f"Difference from {printable(reference.title)}, paired by seed. The interval and the "
        "two-sided p are from Student's paired t-test, with no correction for multiple comparisons."
    )
    return _table(report, headings, cells, caption)._replace(text_columns=2)


def _table(report: Report, headings: list[str], cells: list[list[str]], caption: str) -> Table:
    used = "".join(map(_marks, report.rows))
    notes = [*(f"{caveat.mark} {caveat.sentence}" for caveat in CAVEATS), _UNTUNED]
    warnings = [f"Warning: {printable(warning)}" for warning in report.warnings]
    notes = [*(note for note in notes if note[0] in used), *report.notes]
    return Table(headings, cells, caption, notes, warnings)


def _label(row: Row) -> str:
    return f"{printable(row.title)} {_marks(row)}".rstrip()


def _marks(row: Row) -> str:
    preset = row.example.preset
    return marks(caveats_of_figure(preset)) + ("" if headline_variant(preset).finetuned else "†")


def format_estimate(key: str, estimate: Estimate | None) -> str:
    mean, std = estimate or (None, None)
    return format_measure(key, mean) + ("" if std is None else f" ± {format_measure(key, std)}")


def format_difference(key: str, difference: Difference) -> list[str]:
    """The number of pairs, the mean, its interval and p."""
    pairs, mean, low, high, p = difference

    def signed(value: float | None) -> str:
        return ("+" if value and value > 0 else "") + format_measure(key, value)

    interval = "–" if low is None else f"{signed(low)} to {signed(high)}"
    chance = "–" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"
    return [str(pairs), signed(mean), interval, chance]
