"""Draws a preset's plan, its errors, and the help for one field."""

from collections.abc import Iterator
from typing import Any

from textual.content import Content
from textual.geometry import Size

from birt_engine import InputError
from birt_engine.common import PresetError, counted, format_bytes
from birt_engine.config import PresetField, preset_fields
from birt_engine.runs import caveats_of
from birt_engine.studies.reports import Forecast
from birt_engine.training import Plan, encoding_cost
from birt_tui.app.presets.field_row import described
from birt_tui.app.themes import ERROR, HEADING, MUTED, WARNING, series_colour
from birt_tui.app.widgets.cells import (
    BLANK,
    joined,
    line,
    paragraphs,
    spread,
    text,
    value_text,
    wrapped,
)
from birt_tui.descriptions import plan_facts


def _count(number: int) -> str:
    return f"{number:,}" if number < 1e6 else f"{number / 1e6:,.2f} M"


def _in_four_cells(count: float) -> str:
    """All that a narrow pane leaves beside the longest gate's name."""
    if count >= 9999.5:
        return f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:.0f}M"
    return f"{count:.{0 if count >= 10 else 1}f}"


def rough_time(seconds: float) -> str:
    """To two figures, since it is no better than that."""
    units = (("days", 86400), ("h", 3600), ("min", 60))
    unit, size = next((u for u in units if seconds >= 1.5 * u[1]), ("s", 1))
    amount = float(f"{max(seconds / size, 1):.2g}")
    return f"about {amount:,.{int(amount < 10 and size > 60)}f} {unit}"


def time_basis(time: Forecast) -> str:
    basis = f"From {counted(time.runs, 'earlier run')}." if time.runs else "A guess, for a CPU."
    encoding = f" Encoding takes {rough_time(time.encoding_seconds)} of it, the first time."
    return basis + (encoding if time.encoding_seconds else "")


def draw_plan(plan: Plan, time: Forecast | None, size: Size) -> list[Content]:
    width = size.width
    duration = text(rough_time(time.seconds) if time else "…", "bold")
    lines = [spread(text("Time", MUTED), duration, width)]
    lines += paragraphs(time_basis(time) if time else "", width, MUTED)
    facts = plan_facts(plan, _count)
    if cost := encoding_cost(plan):
        facts["Cache"] = format_bytes(cost.disk_bytes)
    lines += [spread(text(name, MUTED), value, width) for name, value in facts.items()]
    for caveat in caveats_of(plan.preset):
        lines += paragraphs(caveat.sentence, width, WARNING)
    for warning in [*plan.doubts, *plan.warnings]:
        lines += paragraphs(f"! {warning}", width, WARNING)
    lines += [BLANK, *_gates(plan, width), BLANK]
    classes, tasks = counted(len(plan.class_names), "class"), counted(len(plan.tasks), "task")
    lines += wrapped(text(f"{classes}, {tasks}", HEADING), width)
    digits = len(str(len(plan.tasks)))
    for task, names in enumerate(plan.task_names):
        number = text(f"T{task + 1:<{digits}} ", series_colour(task))
        about = plan.domains[task] if plan.domains else ", ".join(names)
        lines += wrapped(line(number, about), width, indent=digits + 2)
    return lines


def _gates(plan: Plan, width: int) -> Iterator[Content]:
    yield text("Expected firings", HEADING)
    if not any(gate.chances for gate in plan.gates.values()):
        reason = (
            "noise begins with task 2" if plan.gates else f"{plan.preset.traits.title} has no noise"
        )
        yield from paragraphs(f"None: {reason}.", width, MUTED)
        return
    for name, gate in plan.gates.items():
        expected = _in_four_cells(gate.expected)
        figure = text(expected, WARNING if gate.about_never else "") if gate.probability else "off"
        yield spread(text(name, MUTED), figure, width)
    if rare := [name for name, gate in plan.gates.items() if gate.about_never]:
        warning = f"! Unlikely to fire: {', '.join(rare)}. Raise the probability or the epochs."
        yield from paragraphs(warning, width, WARNING)


def draw_refusal(error: InputError, size: Size) -> list[Content]:
    if not isinstance(error, PresetError):
        title = paragraphs(f"× {error.title}", size.width, f"bold {ERROR}")
        return [*title, *paragraphs(error.message, size.width)]
    lines = [text(f"× {counted(len(error.problems), 'problem')}", f"bold {ERROR}")]
    for key, message in error.problems:
        remedy = "" if key in preset_fields() else " Correct it in a text editor."
        lines += [BLANK, *wrapped(text(key, "bold"), size.width)]
        lines += paragraphs(message + remedy, size.width)
    return lines


def draw_field_help(
    field: PresetField, saved: Any, is_changed: bool, is_idle: bool, size: Size
) -> list[Content]:
    facts = [
        text(field.allowed, MUTED),
        text(f"{value_text(field.default) or 'unset'} if left empty", MUTED),
        text(f"was {value_text(saved) or 'unset'}" if is_changed else "", WARNING),
        text("no effect with these settings" if is_idle else "", WARNING),
    ]
    about = line(text(f"{field.key}  ", HEADING), described(field))
    return [*wrapped(about, size.width), *wrapped(joined(facts), size.width)]
