"""A version's facts and warnings, as lines of text."""

from collections.abc import Iterator

from textual.content import Content

from birt_engine import RunSummary
from birt_tui.app.themes import MUTED, WARNING
from birt_tui.app.widgets.cells import left, line, text, wrapped
from birt_tui.descriptions import version_facts

_LABEL_WIDTH = 10


def draw_facts(summary: RunSummary, width: int) -> Iterator[Content]:
    for label, value in version_facts(summary):
        if label not in ("Status", "Note"):  # a run's screen has these in other places
            rows = wrapped(text(value, "bold" if label == "Accuracy" else ""), width - _LABEL_WIDTH)
            for number, row in enumerate(rows):
                yield line(left(text("" if number else label, MUTED), _LABEL_WIDTH), row)


def draw_warnings(summary: RunSummary, width: int) -> Iterator[Content]:
    for warning in summary.warnings:
        yield from wrapped(text(f"! {warning}", WARNING), width, indent=2)


def accuracy_with_margin(summary: RunSummary) -> Content:
    """The margin reaches the further end of the 95% interval."""
    if (accuracy := summary.last_accuracy) is None or not summary.accuracy_interval:
        return text("unscored", MUTED)
    margin = max(abs(end - accuracy) for end in summary.accuracy_interval)
    return line(text(f"{accuracy:.1f}%", "bold"), text(f"{f'±{margin:.1f}':>6}", MUTED))


def why_unused(summary: RunSummary, in_use: int) -> Content:
    remedy = f"Version {in_use} is in use. Press i to use this one."
    if summary.held_back:
        return text(f"This version was held back. {remedy}", f"bold {WARNING}")
    return text(remedy, WARNING)
