"""A report's rows, each of which is one experiment over its seeds."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from birt_engine.runs.events import Status
from birt_engine.runs.summary import RunSummary
from birt_engine.studies.reports.measures import Estimate, estimate, measure
from birt_engine.studies.reports.selection import Entry


@dataclass
class Row:
    example: RunSummary  # stands for the row's settings and data, finished or not
    variant: str | None = None
    counted: list[Entry] = field(default_factory=list)  # finished, one for each seed, by seed
    unfinished: set[Status] = field(default_factory=set)  # of its seeds with no finished run
    label: str = ""
    settings: dict[str, Any] = field(default_factory=dict)  # those in which the rows differ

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
        """The buffer, and all else that is kept between tasks beyond the networks' weights."""
        return round(fmean(s.state_bytes for s in self.summaries)) if self.counted else None

    @property
    def buffer_rows(self) -> int | None:
        return (
            round(fmean(sum(s.buffer.values()) for s in self.summaries)) if self.counted else None
        )

    def values(self, key: str) -> list[float | None]:
        """In the order of `seeds`."""
        return [measure(summary, key) for summary in self.summaries]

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
