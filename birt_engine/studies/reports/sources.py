"""Keeping apart the runs of a plug-in that was edited between them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from birt_engine.runs.summary import RunSummary
from birt_engine.studies.reports.comparability import listed
from birt_engine.studies.reports.rows import Row


def plug_in_source(summary: RunSummary) -> str | None:
    """None for a built-in method, as releases change its file without changing its results."""
    source = summary.method_source
    return str(source) if source and not source.is_built_in else None


def source_warnings(rows: Sequence[Row]) -> Iterator[str]:
    labels: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    plug_ins = {s.preset.method for row in rows for s in row.summaries if plug_in_source(s)}
    for row in rows:
        for summary in row.summaries:
            method = summary.preset.method
            if summary.method_source or method in plug_ins:
                labels[method][str(summary.method_source or "unrecorded")][row.label] = None
    for method, by_source in labels.items():
        if len(by_source) > 1:
            places = (f"{source} in ({listed(each)})" for source, each in by_source.items())
            yield f"The code of {method} differs between runs: {', '.join(places)}."
