"""Naming a report's rows by what tells them apart."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from birt_engine.config.presets.fields import settings_of
from birt_engine.config.presets.relevance import idle_keys
from birt_engine.studies.reports.differences import (
    describe_settings,
    differing_settings,
    is_deciding,
)
from birt_engine.studies.reports.rows import Row
from birt_engine.studies.reports.sources import plug_in_source

_KEYS_IN_A_LABEL = 4


def label_experiments(rows: Sequence[Row]) -> list[str]:
    """By variant, and by settings where that is not enough. Gives warnings."""
    same_data = len({row.example.data_fingerprint for row in rows} - {None}) == 1
    ignored = ("seed", "data.path") if same_data else ("seed",)
    _keep_settings(rows, lambda key: is_deciding(key) and key not in ignored)
    unshown: list[str] = []
    for variant, group in _grouped(rows, lambda row: row.variant).items():
        compared = group if variant else rows
        descriptions, others = _describe(compared)
        unshown += others
        for row, settings in zip(compared, descriptions, strict=True):
            if row.variant == variant:
                row.label = _join(variant, settings) or row.example.preset.method
    for twins in _grouped(rows, lambda row: row.label).values():
        _tell_apart(twins)
    return _unshown_warning(unshown)


def label_runs(rows: Sequence[Row]) -> list[str]:
    """By id, then by settings. Gives warnings."""
    _keep_settings(rows, lambda _: True)
    descriptions, unshown = _describe(rows)
    for row, settings in zip(rows, descriptions, strict=True):
        row.label = f"{row.example.id} {settings or row.example.name}"
    return _unshown_warning(unshown)


def _keep_settings(rows: Sequence[Row], matters: Callable[[str], bool]) -> None:
    differing = differing_settings(row.example.preset for row in rows)
    for index, row in enumerate(rows):
        row.settings = {key: values[index] for key, values in differing.items() if matters(key)}


def _describe(rows: Sequence[Row]) -> tuple[list[str], list[str]]:
    """Each row's text, and the differing keys for which the texts have no room."""
    used = [_settings_in_use(row) for row in rows]

    def kinds(keys: list[str]) -> int:
        return len({repr([each.get(key) for key in keys]) for each in used})

    shown = differing = [
        key for key in rows[0].settings if len({repr(s[key]) for s in used if key in s}) > 1
    ]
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


def _settings_in_use(row: Row) -> dict[str, Any]:
    """Without those that its run ignores, such as another method's."""
    if not row.settings:
        return {}
    own = settings_of(row.example.preset)
    in_use = own.keys() - idle_keys(own)
    return {key: value for key, value in row.settings.items() if key in in_use}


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


def _grouped(rows: Sequence[Row], key: Callable[[Row], str | None]) -> dict[str | None, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _join(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))


def _unshown_warning(keys: list[str]) -> list[str]:
    return (
        [f"Beyond their labels, rows differ in {', '.join(dict.fromkeys(keys))}."] if keys else []
    )
