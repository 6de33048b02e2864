"""Warnings about rows that should not be compared as they stand."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from birt_engine.reports.rows import Row
from birt_engine.runs.summary import RunSummary

_NAMED = 6


def listed(names: Iterable[str]) -> str:
    every = list(names)
    more = len(every) - _NAMED
    return "; ".join(every[:_NAMED]) + f"; and {more} more" * (more > 0)


def comparability_warnings(rows: Sequence[Row]) -> Iterator[str]:
    rows = [row for row in rows if row.counted]
    aspects: dict[str, Callable[[RunSummary], object]] = {
        "used other data": lambda summary: summary.data_fingerprint,
        "learnt other tasks": lambda summary: [sorted(task) for task in summary.tasks],
        "were evaluated on other splits, test and validation": lambda summary: summary.evaluated_on,
    }
    for difference, aspect in aspects.items():
        sides: dict[str, list[str]] = defaultdict(list)
        for row in rows:
            sides[repr(aspect(row.example))].append(row.label)
        if len(sides) > 1:
            groups = " against ".join(f"({listed(labels)})" for labels in sides.values())
            yield f"Not comparable, as they {difference}: {groups}."
    if beyond := [row.label for row in rows if row.example.used_images_beyond_memory]:
        yield f"Fine-tuning used old images beyond the memory in: {listed(beyond)}."
    presets = [(row.label, row.example.preset) for row in rows]
    if carried := [label for label, p in presets if p.finetunes and p.finetune.carry_forward]:
        yield (
            "Tuned weights were carried forward, so the figures before fine-tuning owe to it too, "
            f"in: {listed(carried)}."
        )
    if len({tuple(row.seeds) for row in rows}) > 1 and any(len(row.seeds) > 1 for row in rows):
        yield "The rows do not all have the same seeds."
