"""Naming a report's rows by what tells them apart."""

from collections import defaultdict
from collections.abc import Sequence

from birt_engine.reports.differences import describe_settings, differing_settings, is_deciding
from birt_engine.reports.rows import Row

_KEYS_IN_A_LABEL = 4


def label_experiments(rows: Sequence[Row]) -> list[str]:
    """By variant, and by settings where that is not enough. Gives warnings."""
    same_data = len({row.example.data_fingerprint for row in rows} - {None}) == 1
    ignored = ("seed", "data.path") if same_data else ("seed",)
    differing = differing_settings(row.example.preset for row in rows)
    _keep_settings(rows, [key for key in differing if is_deciding(key) and key not in ignored])
    namesakes: dict[str | None, list[Row]] = defaultdict(list)
    for row in rows:
        namesakes[row.variant].append(row)
    unshown: list[str] = []
    for variant, group in namesakes.items():
        shown, others = _telling_keys(group if variant else rows)
        unshown += others
        for row in group:
            settings = describe_settings({key: row.settings[key] for key in shown})
            row.label = ", ".join(filter(None, [variant, settings])) or row.example.preset.method
    precisions = {row.example.precision for row in rows}
    labels = [row.label for row in rows]
    for row in rows:
        if (
            labels.count(row.label) > 1
        ):  # the same settings, in another precision or on other images
            row.label += f", {row.example.precision}" * (len(precisions) > 1)
            row.label += f", data {(row.example.data_fingerprint or 'unread')[:6]}" * (
                not same_data
            )
    return _unshown_warning(unshown)


def label_runs(rows: Sequence[Row]) -> list[str]:
    """By id, then by settings. Gives warnings."""
    _keep_settings(rows, list(differing_settings(row.example.preset for row in rows)))
    shown, unshown = _telling_keys(rows)
    for row in rows:
        settings = describe_settings({key: row.settings[key] for key in shown})
        row.label = f"{row.example.id} {settings or row.example.name}"
    return _unshown_warning(unshown)


def _keep_settings(rows: Sequence[Row], keys: list[str]) -> None:
    differing = differing_settings(row.example.preset for row in rows)
    for index, row in enumerate(rows):
        row.settings = {key: differing[key][index] for key in keys}


def _telling_keys(rows: Sequence[Row]) -> tuple[list[str], list[str]]:
    """The keys to show, and the others. Of many, only enough to tell the rows apart are shown."""

    def kinds(keys: list[str]) -> int:
        return len({repr([row.settings[key] for key in keys]) for row in rows})

    differing = [key for key in rows[0].settings if kinds([key]) > 1]
    if len(differing) <= _KEYS_IN_A_LABEL:
        return differing, []
    shown: list[str] = []
    for key in differing:
        if kinds([*shown, key]) > kinds(shown):
            shown.append(key)
    return shown, [key for key in differing if key not in shown]


def _unshown_warning(keys: list[str]) -> list[str]:
    return (
        [f"Beyond their labels, rows differ in {', '.join(dict.fromkeys(keys))}."] if keys else []
    )
