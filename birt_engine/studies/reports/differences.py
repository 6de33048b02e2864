"""The settings in which presets differ."""

from collections.abc import Iterable, Mapping
from typing import Any

from birt_engine.config.presets.fields import preset_fields, settings_of
from birt_engine.config.presets.preset import Preset
from birt_engine.config.presets.toml_text import format_value


def differing_settings(presets: Iterable[Preset]) -> dict[str, list[Any]]:
    """For each dotted key that is not the same in all, every preset's value; None is unset.

    Keys are in the schema's order. `name` is left out, as it decides nothing.
    """
    settings = [settings_of(preset) for preset in presets]
    keys = dict.fromkeys([*preset_fields(), *(key for each in settings for key in each)])
    columns = {key: [each.get(key) for each in settings] for key in keys if key != "name"}
    return {key: values for key, values in columns.items() if any(v != values[0] for v in values)}


def deciding_settings(preset: Preset) -> dict[str, Any]:
    """What makes two runs the same experiment, wherever and under whatever name they ran."""
    return {key: value for key, value in settings_of(preset).items() if is_deciding(key)}


def is_deciding(key: str) -> bool:
    """The keys of a plug-in that has gone are taken to be."""
    return key not in preset_fields() or preset_fields()[key].decides


def describe_settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key}={'unset' if value is None else format_value(value)}"
        for key, value in settings.items()
    )
