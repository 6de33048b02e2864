"""The columns of a table of runs, for `runs list` and for the app's history."""

from collections.abc import Callable
from typing import Any, NamedTuple

from birt_engine import RunSummary
from birt_engine.common import format_bytes, format_duration, format_percent, printable
from birt_engine.runs import marked_percent

FEW_IMAGES = 500  # an accuracy on fewer is shown with its margin


class RunColumn(NamedTuple):
    value: Callable[[RunSummary], Any]  # to sort by
    spell: Callable[[RunSummary], str] | None = None
    is_number: bool = False

    def text(self, summary: RunSummary) -> str:
        return printable(self.spell(summary) if self.spell else str(self.value(summary)))


def interval_of(summary: RunSummary) -> tuple[float, float] | None:
    """The 95% interval of a last accuracy that rests on few images."""
    return summary.accuracy_interval if (summary.scored_images or 0) < FEW_IMAGES else None


def _last_accuracy(summary: RunSummary) -> str:
    if summary.last_accuracy is None:
        return "–" if summary.status == "finished" else f"({summary.progress:.0%} done)"
    figure = marked_percent(summary.last_accuracy, summary.preset)
    if interval := interval_of(summary):
        figure += f" ±{max(abs(end - summary.last_accuracy) for end in interval):.0f}"
    return figure


def _percent(value: Callable[[RunSummary], float | None]) -> RunColumn:
    return RunColumn(value, lambda summary: format_percent(value(summary)), is_number=True)


RUN_COLUMNS = {
    "Id": RunColumn(lambda s: s.id),
    "Name": RunColumn(lambda s: s.name.casefold(), lambda s: s.name),
    "Method": RunColumn(lambda s: s.preset.method),
    "Data": RunColumn(lambda s: s.preset.data.dataset),
    "Seed": RunColumn(lambda s: s.preset.seed, is_number=True),
    "Status": RunColumn(lambda s: s.status),
    "Made": RunColumn(lambda s: s.created, lambda s: f"{s.created.astimezone():%Y-%m-%d %H:%M}"),
    "Time": RunColumn(
        lambda s: s.total_seconds, lambda s: format_duration(s.total_seconds), is_number=True
    ),
    "Last": RunColumn(lambda s: s.last_accuracy, _last_accuracy, is_number=True),
    "Balanced": _percent(lambda s: s.balanced_accuracy),
    "Memory": RunColumn(lambda s: s.state_bytes, lambda s: format_bytes(s.state_bytes), True),
    "Average": _percent(lambda s: s.average_accuracy),
    "Forgot": _percent(lambda s: s.forgetting),
}
