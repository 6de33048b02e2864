"""Shell completion: each candidate with a short description. Typer filters them by prefix."""

import shlex
from collections import Counter
from collections.abc import Iterable

from birt_engine import config
from birt_engine import runs as stored
from birt_engine.common import printable

Completions = list[tuple[str, str]]


def _plain(offers: Iterable[tuple[str, str]]) -> Completions:
    """Shells insert a word as it is, so none may need quotes."""
    return [(word, printable(about)) for word, about in offers if shlex.quote(word) == word]


def presets() -> Completions:
    return _plain((file.name, file.owner) for file in config.list_presets())


def runs() -> Completions:
    records = sorted(stored.list_records(), key=lambda record: record.created, reverse=True)
    namesakes = Counter(record.name for record in records)
    names = [(record.name, record.id) for record in records if namesakes[record.name] == 1]
    # Zsh's script expands what a description holds, so a name stands there only if it is plain.
    ids = [(r.id, r.name if _plain([(r.name, "")]) else r.preset.method) for r in records]
    return _plain(
        [
            *((n, "a model") for n in stored.model_names()),
            ("latest", "the newest run"),
            *names,
            *ids,
        ]
    )


def sweeps_and_runs() -> Completions:
    sweeps = sorted({record.sweep for record in stored.list_records() if record.sweep})
    return [*_plain((name, "a sweep") for name in sweeps), *runs()]


def settings(incomplete: str) -> Completions:
    """Keys, and once only one is left, its values."""
    fields = [
        f
        for key, f in config.preset_fields().items()
        if f"{key}=".startswith(incomplete[: len(key) + 1])
    ]
    offers = [(f"{field.key}=", field.description.replace("`", "")) for field in fields]
    if len(fields) == 1:  # with more than one offer, the shell also adds no space after the =
        (field,) = fields
        values = ["true", "false"] if field.kind == "boolean" else field.choices
        example = config.format_value(field.default) or "..."
        offers += [(f"{field.key}={value}", field.allowed) for value in values or [example]]
    return _plain(offers)
