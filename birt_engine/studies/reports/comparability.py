"""Warnings about rows that should not be compared as they stand."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from birt_engine.common.text import format_percent
from birt_engine.runs.caveats import caveats_of, mismatches
from birt_engine.studies.reports.rows import Row

_NAMED = 6


def listed(names: Iterable[str]) -> str:
    every = list(names)
    more = len(every) - _NAMED
    return "; ".join(every[:_NAMED]) + f"; and {more} more" * (more > 0)


def comparability_warnings(rows: Sequence[Row]) -> Iterator[str]:
    rows = [row for row in rows if row.counted]
    for mismatch, sides in mismatches([row.example for row in rows]):
        groups = (f"({listed(rows[place].label for place in side)})" for side in sides)
        yield f"{mismatch}: {' against '.join(groups)}."
    concerned: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        caveats = [c.sentence for c in caveats_of(row.example.preset) if c.is_warning]
        for warning in dict.fromkeys([*caveats, *(w for s in row.summaries for w in s.warnings)]):
            concerned[warning].append(row.label)
    for warning, labels in concerned.items():
        yield f"In {listed(labels)}: {warning}"
    for row in rows:
        if row.example.taught_from:
            links = (
                f"{link.id} ({link.classes} classes) {format_percent(link.last_accuracy)}"
                for link in row.example.chain
            )
            yield f"{row.label} is a lesson. Last accuracy by run: {', then '.join(links)}."
    if len({tuple(row.seeds) for row in rows}) > 1 and any(len(row.seeds) > 1 for row in rows):
        yield "The rows do not all have the same seeds."
