"""The history's filter: words, #tags, and conditions on settings and results."""

import operator
import re
from collections.abc import Callable
from typing import Any

from birt_engine.config import format_value
from birt_tui.app.runs.history.scanner import Entry

RESULTS = {  # by the names of the table's columns, beside those of the summary
    "last": "last_accuracy",
    "accuracy": "last_accuracy",
    "average": "average_accuracy",
    "balanced": "balanced_accuracy",
    "forgot": "forgetting",
    "time": "seconds",
}
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_CONDITION = re.compile(rf"([\w.]+)({'|'.join(_COMPARISONS)})(.*)")


def filter_words(typed: str) -> list[str]:
    """`last > 80` is one word."""
    return re.sub(r"\s*([<>!]=|[<>=])\s*", r"\1", typed.lower()).split()


def matches(entry: Entry, words: list[str]) -> bool:
    summary, preset = entry.summary, entry.run.preset
    tags = [f"#{tag.lower()}" for tag in entry.annotations.tags]
    shown = (summary.id, summary.name, entry.status, preset.method, preset.data.dataset)
    extras = (
        summary.sweep or "",
        summary.sweep_variant or summary.change or "",
        entry.annotations.note,
    )
    known = " ".join([*shown, *extras, *entry.annotations.tags]).lower()
    return all(word in tags or word in known or _meets(entry, word) for word in words)


def _meets(entry: Entry, word: str) -> bool:
    if not (condition := _CONDITION.fullmatch(word)):
        return False
    name, sign, wanted = condition.groups()
    return any(_holds(value, sign, wanted) for value in _values(entry, name))


def _values(entry: Entry, name: str) -> list[Any]:
    """A setting goes by any ending of its key."""
    if name == "status":
        return [entry.status]
    if (field := RESULTS.get(name, name)) in type(entry.summary).model_fields and isinstance(
        result := getattr(entry.summary, field), int | float
    ):
        return [result]
    return [value for key, value in entry.settings.items() if f".{key}".endswith(f".{name}")]


def _holds(value: Any, sign: str, wanted: str) -> bool:
    spelled = format_value(value).lower()
    try:
        return _COMPARISONS[sign](float(spelled), float(wanted))
    except ValueError:
        return sign in ("=", "!=") and _COMPARISONS[sign](spelled, wanted)
