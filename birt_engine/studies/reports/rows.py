"""A report's rows, each of which is one experiment over its seeds, and their differences."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.runs.caveats import addition_notes
from birt_engine.runs.events import Status
from birt_engine.runs.summary import RunSummary
from birt_engine.studies.reports.measures import OWN, Estimate, estimate, is_less_better, measure
from birt_engine.studies.reports.selection import Entry

CONFIDENCE = 0.95
_MOST_LISTED = 6


@dataclass(eq=False)
class Row:
    entries: list[Entry]  # all of its runs, finished or not
    counted: list[Entry]  # those in its means: one finished run for each seed, in the seeds' order
    label: str = ""  # identifies it to scripts and options, as in "method=derpp"
    title: str = ""  # is shown in tables and figures, as in "DER++"
    settings: dict[str, Any] = field(default_factory=dict)  # those in which the rows differ
    _values: dict[str, list[float | None]] = field(default_factory=dict)

    @property
    def example(self) -> RunSummary:
        """A run that stands for the row's settings and data."""
        return (self.counted or self.entries)[0][1]

    @cached_property
    def variant(self) -> str | None:
        return next((s.sweep_variant for _, s in self.entries if s.sweep_variant), None)

    @property
    def unfinished(self) -> set[Status]:
        """The statuses of the seeds that have no finished run."""
        seeds = set(self.seeds)
        return {s.status for _, s in self.entries if s.preset.seed not in seeds}

    @property
    def summaries(self) -> list[RunSummary]:
        return [summary for _, summary in self.counted]

    @property
    def seeds(self) -> list[int]:
        return [summary.preset.seed for summary in self.summaries]

    @property
    def buffer_bytes(self) -> int | None:
        return round(fmean(s.buffer_bytes for s in self.summaries)) if self.counted else None

    @property
    def state_bytes(self) -> int | None:
        """All that the method stores between tasks, not counting network weights."""
        return round(fmean(s.state_bytes for s in self.summaries)) if self.counted else None

    @property
    def buffer_rows(self) -> int | None:
        return (
            round(fmean(sum(s.buffer.values()) for s in self.summaries)) if self.counted else None
        )

    def values(self, key: str) -> list[float | None]:
        """In the order of `seeds`."""
        if key not in self._values:  # the app asks at every key
            self._values[key] = [measure(summary, key) for summary in self.summaries]
        return self._values[key]

    def estimate(self, key: str) -> Estimate | None:
        """None unless every seed has the figure, so that n holds for every column."""
        values = [value for value in self.values(key) if value is not None]
        return estimate(values) if len(values) == len(self.counted) else None


@dataclass
class Report:
    rows: list[Row]
    warnings: list[str]  # what a reader must know before comparing the rows
    by_seeds: bool = True  # otherwise each row is one run
    reference: Row | None = None  # the row that the others are compared against
    each_seed: bool = False  # whether a table lists every seed's figures

    @property
    def summaries(self) -> list[RunSummary]:
        return [summary for row in self.rows for summary in row.summaries]

    @cached_property
    def notes(self) -> list[str]:
        """What the presets add to the methods as their papers have them."""
        return addition_notes(row.example.preset for row in self.rows)


class Difference(NamedTuple):
    """A row's mean minus the reference row's. One pair of runs gives no interval."""

    pairs: int
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None  # two-sided


def paired_difference(row: Row, reference: Row, key: str) -> Difference:
    """Student's paired t-test over the seeds that both rows have.

    Runs of one seed share their first weights and their batches, so most of its luck cancels.
    """
    theirs = dict(zip(reference.seeds, reference.values(key), strict=True))
    differences = [
        value - other
        for seed, value in zip(row.seeds, row.values(key), strict=True)
        if value is not None and (other := theirs.get(seed)) is not None
    ]
    pairs = len(differences)
    mean, std = estimate(differences) or (None, None)
    if mean is None or std is None:
        return Difference(pairs, mean)
    from scipy.special import stdtr, stdtrit  # slow to import

    error = std / math.sqrt(pairs)
    reach = error * float(stdtrit(pairs - 1, (1 + CONFIDENCE) / 2))
    p = 2 * float(stdtr(pairs - 1, -abs(mean) / error)) if error else None
    return Difference(pairs, mean, mean - reach, mean + reach, p)


def best_row(rows: Sequence[Row], key: str) -> Row | None:
    """None for a tie, for a lone row, and for a method's own metric, which has no known sense."""
    means = {row: found.mean for row in rows if (found := row.estimate(key))}
    if len(means) < 2 or key.startswith(OWN):
        return None
    first, second, *_ = sorted(means, key=means.__getitem__, reverse=not is_less_better(key))
    return first if means[first] != means[second] else None


def listed(names: Iterable[str]) -> str:
    every = list(names)
    more = len(every) - _MOST_LISTED
    return "; ".join(every[:_MOST_LISTED]) + (f"; and {more} more" if more > 0 else "")


def rows_named(rows: Sequence[Row], name: str) -> list[Row]:
    """By label or title, or else by number from 1, variant, method, a setting or a run's id."""
    return (
        [row for row in rows if name == row.label]
        or [row for row in rows if name == row.title]
        or [
            row
            for number, row in enumerate(rows, 1)
            if name in (str(number), row.variant, row.example.preset.method, *row.label.split(", "))
            or name in (summary.id for summary in row.summaries)
        ]
    )


def one_row(rows: Sequence[Row], name: str) -> Row:
    found = rows_named(rows, name)
    if len(found) > 1:
        message = f"Give the label or the number of one: {listed(row.title for row in found)}."
        raise InputError(f"Several rows are {name}", message)
    if not found:
        titles = {row.title.casefold(): row.title for row in rows}
        nearest = get_close_matches(name.casefold(), titles, n=len(rows), cutoff=0)
        message = f"Give a row's number or label: {listed(titles[each] for each in nearest)}."
        raise InputError(f"No row {name}", message)
    return found[0]


def find_row(report: Report, name: str) -> Row:
    """The row that the others are to be compared against."""
    if not (row := one_row(report.rows, name)).counted:
        raise InputError(f"{row.title} has no finished run", "Compare against another row.")
    return row
