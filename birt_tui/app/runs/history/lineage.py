"""Orders the history so that each lesson is listed under the run that it was taught from."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from birt_tui.app.runs.history.scanner import Entry

Lessons = Mapping[Entry, list[Entry]]


def lessons_by_parent(entries: Sequence[Entry]) -> Lessons:
    """Where a parent is deleted or filtered out, its nearest ancestor stands in."""
    by_id = {entry.summary.id: entry for entry in entries}
    lessons = defaultdict(list)
    for entry in entries:
        chain = entry.summary.inherited.chain if entry.summary.inherited else []
        if parents := [by_id[link.id] for link in chain if link.id in by_id]:
            lessons[parents[-1]].append(entry)
    return lessons


def with_lessons(roots: Sequence[Entry], lessons: Lessons) -> Iterator[tuple[Entry, int]]:
    """Each with its depth. A chain of lessons may be longer than Python's stack."""
    waiting = [(root, 0) for root in reversed(roots)]
    while waiting:
        yield (found := waiting.pop())
        waiting += [(lesson, found[1] + 1) for lesson in reversed(lessons.get(found[0], []))]
