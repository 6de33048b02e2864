"""How far a row lies from a reference row, by Student's paired t-test over their shared seeds.

Runs of one seed share their first weights and their batches, so most of the seed's luck cancels.
"""

import math
from difflib import get_close_matches
from typing import NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.studies.reports.comparability import listed
from birt_engine.studies.reports.measures import estimate
from birt_engine.studies.reports.rows import Report, Row

CONFIDENCE = 0.95


class Difference(NamedTuple):
    """The row less the reference. One pair gives no interval."""

    pairs: int
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None  # two-sided


def paired_difference(row: Row, reference: Row, key: str) -> Difference:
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


def find_row(report: Report, name: str) -> Row:
    """By its label, or else by its number from 1, its variant, its method or a run's id."""
    rows = report.rows
    found = [row for row in rows if row.label == name] or [
        row
        for number, row in enumerate(rows, 1)
        if name in (str(number), row.variant, row.example.preset.method)
        or name in (summary.id for summary in row.summaries)
    ]
    if len(found) > 1:
        message = f"Give the label or the number of one: {listed(row.label for row in found)}."
        raise InputError(f"Several rows are {name}", message)
    if not found:
        nearest = get_close_matches(name, [row.label for row in rows], n=len(rows), cutoff=0)
        raise InputError(f"No row {name}", f"Give a row's number or label: {listed(nearest)}.")
    if not found[0].counted:
        raise InputError(f"{found[0].label} has no finished run", "Compare against another row.")
    return found[0]
