"""The schema as a flat list of dotted keys, for forms, `--set`, messages and the reference."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import tomlkit

from birt_engine.preset.schema import Preset

_DEEPEST_TABLE = 8  # no key lies so deep, and a file's tables could exhaust the stack
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_KINDS = {
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "string": "text",
}


@dataclass(frozen=True)
class PresetField:
    key: str
    description: str
    default: Any
    section_description: str
    alternatives: list[dict[str, Any]]  # JSON schemas, one of which a set value must meet

    @property
    def section(self) -> str:
        return self.key.rpartition(".")[0]

    @property
    def optional(self) -> bool:
        return self.default is None

    @property
    def kind(self) -> str:
        """`boolean`, `integer`, `number`, `string`, `choice`, or `mixed` for several of them."""
        only, *others = self.alternatives
        return "mixed" if others else "choice" if "enum" in only else only["type"]

    @property
    def choices(self) -> list[str]:
        return [choice for schema in self.alternatives for choice in schema.get("enum", [])]

    @property
    def allowed(self) -> str:
        return ", or ".join(map(_describe, self.alternatives))

    def read(self, text: str) -> Any:
        """What a user typed: TOML, and otherwise a bare string. Nothing means unset."""
        if not text.strip():
            return None
        try:
            (value,) = tomllib.loads(f"value = {text}").values()
        except (ValueError, RecursionError):
            return text
        return text if self.kind == "string" and not isinstance(value, str) else value


def _describe(schema: Mapping[str, Any]) -> str:
    if "enum" in schema:
        return "one of " + ", ".join(schema["enum"])
    if schema["type"] == "array":
        return "a list of " + ("names" if schema["items"]["type"] == "string" else "whole numbers")
    bounds = [f"{sign} {schema[bound]:.10g}" for bound, sign in _BOUNDS.items() if bound in schema]
    if "maxLength" in schema:
        bounds = [f"of {schema['minLength']} to {schema['maxLength']} characters"]
    return f"{_KINDS[schema['type']]} {' and '.join(bounds)}".strip()


@cache
def preset_fields() -> dict[str, PresetField]:
    """Every field by its dotted key, in the schema's order."""
    root = Preset.model_json_schema()

    def walk(section: Mapping[str, Any], prefix: str) -> Iterator[PresetField]:
        for name, schema in section["properties"].items():
            if "$ref" in schema:
                yield from walk(root["$defs"][schema["$ref"].split("/")[-1]], f"{prefix}{name}.")
                continue
            yield PresetField(
                key=prefix + name,
                description=schema["description"],
                default=schema["default"],
                section_description=section["description"],
                alternatives=[s for s in schema.get("anyOf", [schema]) if s["type"] != "null"],
            )

    return {field.key: field for field in walk(root, "")}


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


def to_toml(preset: Preset) -> str:
    return tomlkit.dumps(nest(settings_of(preset)))


def format_value(value: Any) -> str:
    """A setting as a user would type it."""
    if value is None:
        return ""
    return value if isinstance(value, str) else tomlkit.item(value).as_string()
