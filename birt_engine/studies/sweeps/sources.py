"""A sweep's stored runs whose method's code has changed since."""

from collections import Counter
from collections.abc import Iterable, Iterator

from birt_engine.methods.registry import find_method, source_of
from birt_engine.runs.summary import RunSummary


def has_other_source(summary: RunSummary) -> bool:
    """A run that recorded none is taken to have today's."""
    source, method = summary.method_source, summary.preset.method
    return bool(source and find_method(method) and source.digests != source_of(method).digests)


def is_outdated(summary: RunSummary) -> bool:
    """Never for a built-in method, as releases change its file without changing its results."""
    return has_other_source(summary) and not source_of(summary.preset.method).is_built_in


def source_notices(summaries: Iterable[RunSummary]) -> Iterator[str]:
    changed = (s for s in summaries if s.status == "finished" and has_other_source(s))
    for method, runs in Counter(summary.preset.method for summary in changed).items():
        consequence = (
            "They are not trained again. If you edited it, give the sweep another --name."
            if source_of(method).is_built_in
            else "They keep rows of their own, and today's code gets new runs."
        )
        yield f"Other code of {method} trained {runs} of this sweep's runs. {consequence}"
