"""All of a preset's dotted keys, for forms, `--set`, messages and the reference."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from birt_engine.config.presets.preset import Preset
from birt_engine.config.schema.common import CommonSettings
from birt_engine.config.schema.fields import PresetField, fields_of
from birt_engine.methods.registry import all_methods, tables_of

_DEEPEST_TABLE = 8  # no key lies so deep, and a file's tables could exhaust the stack
_METHODS_COME_BEFORE = "finetune"


@cache
def preset_fields() -> dict[str, PresetField]:
    """Every field by its dotted key, with those of all the installed methods."""
    common, methods = fields_of(CommonSettings), all_methods()
    own = [f for name, table in tables_of(methods).items() for f in fields_of(table, f"{name}.")]
    place = [field.section for field in common].index(_METHODS_COME_BEFORE)
    fields = {field.key: field for field in [*common[:place], *own, *common[place:]]}
    choices = [{"type": "string", "enum": list(methods)}]
    return fields | {"method": replace(fields["method"], alternatives=choices)}


def flatten(tables: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as dotted keys."""
    flat: dict[str, Any] = {}
    may_descend = prefix.count(".") < _DEEPEST_TABLE
    for name, value in tables.items():
        if may_descend and isinstance(value, Mapping) and prefix + name not in preset_fields():
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def nest(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys as nested tables, without the unset ones."""
    tables: dict[str, Any] = {}
    for key, value in settings.items():
        if value is not None:
            *sections, name = key.split(".")
            table = tables
            for section in sections:
                table = table.setdefault(section, {})
            table[name] = value
    return tables


def settings_of(preset: Preset) -> dict[str, Any]:
    return flatten(preset.model_dump())
