"""The settings in which presets differ."""

from collections.abc import Iterable
from typing import Any

from birt_engine.preset.fields import preset_fields, settings_of
from birt_engine.preset.schema import Preset


def differing_settings(presets: Iterable[Preset]) -> dict[str, list[Any]]:
    """For each dotted key that is not the same in all, every preset's value; None is unset.

    Keys are in the schema's order. `name` is left out, as it decides nothing.
    """
    settings = [settings_of(preset) for preset in presets]
    columns = {key: [each[key] for each in settings] for key in preset_fields() if key != "name"}
    return {key: values for key, values in columns.items() if any(v != values[0] for v in values)}
