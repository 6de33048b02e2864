"""Names a report's rows, and runs that share a name, by what tells them apart."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from birt_engine.common.errors import InputError
from birt_engine.config.presets.fields import (
    differing_settings,
    is_deciding,
    preset_fields,
    settings_of,
)
from birt_engine.config.presets.preset import Preset
from birt_engine.config.presets.relevance import idle_keys
from birt_engine.config.presets.toml_text import describe_settings
from birt_engine.runs.annotations import read_annotations
from birt_engine.runs.summary import RunSummary
from birt_engine.studies.reports.rows import Row, one_row, rows_named

Item = TypeVar("Item")
_KEYS_IN_A_LABEL = 4
_NAMED_IN_NOTES = "memory.selection"  # so a label has it only to tell rows apart


def label_experiments(rows: Sequence[Row]) -> list[str]:
    """Labels rows by their variant, and by settings where that is not enough. Returns warnings."""
    same_data = len({row.example.data_fingerprint for row in rows} - {None}) == 1
    ignored = ("seed", "data.path") if same_data else ("seed",)
    keys = _keep_settings(rows, lambda key: is_deciding(key) and key not in ignored)
    unshown: list[str] = []
    for variant, group in _grouped(rows, lambda row: row.variant).items():
        compared = group if variant else rows
        descriptions, others = _describe([row.example.preset for row in compared], keys)
        unshown += others
        for row, settings in zip(compared, descriptions, strict=True):
            if row.variant == variant:
                row.label = _join(variant, settings) or row.example.preset.method
    for twins in _grouped(rows, lambda row: row.label).values():
        _tell_apart(twins)
    titles = [_stored_label(row) or with_method_title(row.label, row.example) for row in rows]
    uses = Counter(titles)
    for row, title in zip(rows, titles, strict=True):
        row.title = title if uses[title] == 1 else f"{title} ({row.label})"
    return _unshown_warning(unshown)


def label_runs(rows: Sequence[Row]) -> list[str]:
    """Labels rows by their run's id, and then by settings. Returns warnings."""
    keys = _keep_settings(rows, lambda _: True)
    descriptions, unshown = _describe([row.example.preset for row in rows], keys)
    for row, settings in zip(rows, descriptions, strict=True):
        row.label = f"{row.example.id} {settings or row.example.name}"
        row.title = with_method_title(row.label, row.example)
    return _unshown_warning(unshown)


def with_method_title(label: str, summary: RunSummary) -> str:
    """The method is spelled as papers do: "method=derpp" and "derpp" both become "DER++"."""
    name = re.escape(summary.preset.method)
    return re.sub(
        rf"(?<![^ ])(method=)?{name}(?![^ ,])", lambda _: summary.preset.traits.title, label
    )


def rename(rows: Sequence[Row], assignments: Iterable[str]) -> None:
    """Reads each ROW=TEXT. Both sides may hold a "=", so the longest name of a row is taken."""
    renamed = []
    for assignment in assignments:
        splits = [
            (assignment[: m.start()], assignment[m.end() :]) for m in re.finditer("=", assignment)
        ]
        splits = [(name.strip(), text.strip()) for name, text in splits if text.strip()]
        if not splits:
            message = 'Write it as ROW=TEXT, such as er="Experience replay".'
            raise InputError(f"Cannot read the label {assignment}", message)
        name, text = next((s for s in reversed(splits) if rows_named(rows, s[0])), splits[-1])
        renamed.append((one_row(rows, name), text))
    for row, text in renamed:
        row.title = text


def distinct_names(summaries: Iterable[RunSummary]) -> dict[str, str]:
    """Longer names, by id, for runs that have the same name but other settings."""
    names: dict[str, str] = {}
    alone = (summary for summary in summaries if not (summary.sweep or summary.model))
    for name, namesakes in _grouped(alone, lambda summary: summary.name).items():
        # Many runs repeat few experiments, and this is far quicker than comparing their keys.
        alike = _grouped(namesakes, lambda s: s.preset.model_dump_json(exclude={"seed"})).values()
        if len(presets := [runs[0].preset for runs in alike]) > 1:
            keys = [key for key in differing_settings(presets) if key != "seed"]
            for runs, settings in zip(alike, _describe(presets, keys)[0], strict=True):
                names |= {summary.id: _join(name, settings) for summary in runs}
    return names


def shared_settings(rows: Sequence[Row]) -> dict[str, Any]:
    """Those that all rows have, and that are not the default. A path is cut to its last name."""
    fields, preset = preset_fields(), rows[0].example.preset
    keys = [k for k in fields if is_deciding(k) and k != "seed" and k not in rows[0].settings]
    return {
        key: os.path.basename(value) if os.path.isabs(str(value)) else value
        for key, value in _settings_in_use(preset, keys).items()
        if value != fields[key].default
    }


def plug_in_source(summary: RunSummary) -> str | None:
    """None for a built-in method, as releases change its file without changing its results."""
    source = summary.method_source
    return str(source) if source and not source.is_built_in else None


def _stored_label(row: Row) -> str:
    """The one that the user typed in the app."""
    for run, _ in row.entries:
        with suppress(InputError):  # the history tells of damaged annotations
            if label := read_annotations(run).label:
                return label
    return ""


def _keep_settings(rows: Sequence[Row], matters: Callable[[str], bool]) -> list[str]:
    """Gives each row its values for the keys in which the rows differ, and returns those keys."""
    differing = differing_settings(row.example.preset for row in rows)
    keys = list(filter(matters, differing))
    for index, row in enumerate(rows):
        row.settings = {key: differing[key][index] for key in keys}
    return keys


def _describe(presets: Sequence[Preset], keys: Sequence[str]) -> tuple[list[str], list[str]]:
    """A text for each preset, and the differing keys for which the texts have no room."""
    used = [_settings_in_use(preset, keys) for preset in presets]

    def kinds(keys: list[str]) -> int:
        return len({repr([each.get(key) for key in keys]) for each in used})

    shown = differing = [key for key in keys if len({repr(s[key]) for s in used if key in s}) > 1]
    if kinds(others := [key for key in differing if key != _NAMED_IN_NOTES]) == kinds(differing):
        shown = differing = others
    if len(differing) > _KEYS_IN_A_LABEL:  # then only enough to tell the rows apart
        shown = []
        for key in differing:
            if kinds([*shown, key]) > kinds(shown):
                shown.append(key)
    texts = []
    for each in used:
        settings = {key: each[key] for key in shown if key in each}
        those_set = {key: value for key, value in settings.items() if value is not None}
        texts.append(describe_settings(those_set or settings))
    return texts, [key for key in differing if key not in shown]


def _settings_in_use(preset: Preset, keys: Sequence[str]) -> dict[str, Any]:
    """Without those that its run ignores, such as another method's."""
    if not keys:
        return {}
    own = settings_of(preset)
    in_use = own.keys() - idle_keys(own)
    return {key: own[key] for key in keys if key in in_use}


def _tell_apart(twins: Sequence[Row]) -> None:
    """Rows whose settings in use are the same get whatever else differs."""
    keys = [key for key in twins[0].settings if len({repr(r.settings[key]) for r in twins}) > 1]
    details: list[Callable[[Row], str | None]] = [
        lambda row: describe_settings({key: row.settings[key] for key in keys}),
        lambda row: row.example.precision,
        lambda row: (source := plug_in_source(row.example)) and f"code {source}",
        lambda row: f"data {(row.example.data_fingerprint or 'unread')[:6]}",
    ]
    for detail in details:
        if len(_grouped(twins, detail)) > 1:
            for row in twins:
                row.label = _join(row.label, detail(row))


def _grouped(
    items: Iterable[Item], key: Callable[[Item], str | None]
) -> dict[str | None, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _join(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))


def _unshown_warning(keys: list[str]) -> list[str]:
    return (
        [f"Beyond their labels, rows differ in {', '.join(dict.fromkeys(keys))}."] if keys else []
    )
