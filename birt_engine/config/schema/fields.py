"""A table of settings as a flat list of dotted keys."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from birt_engine.config.schema.nesting import is_too_deep
from birt_engine.config.schema.section import Section

_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_LISTS = {"string": "names", "integer": "whole numbers", "number": "numbers"}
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
    decides: bool  # whether runs that differ in it are different experiments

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
        if is_too_deep(text):
            return text
        try:
            (value,) = tomllib.loads(f"value = {text}").values()
        except ValueError:
            return text
        return text if self.kind == "string" and not isinstance(value, str) else value


def _describe(schema: Mapping[str, Any]) -> str:
    if "enum" in schema:
        return "one of " + ", ".join(map(str, schema["enum"]))
    if "examples" in schema:
        return f"a name like {schema['examples'][0]}"
    if schema["type"] == "array":
        return f"a list of {_LISTS[schema['items']['type']]}"
    bounds = [f"{sign} {schema[bound]:.10g}" for bound, sign in _BOUNDS.items() if bound in schema]
    if "maxLength" in schema:
        bounds = [f"of {schema.get('minLength', 0)} to {schema['maxLength']} characters"]
    return f"{_KINDS[schema['type']]} {' and '.join(bounds)}".strip()


def fields_of(section: type[Section], prefix: str = "") -> list[PresetField]:
    root = section.model_json_schema()

    def walk(table: Mapping[str, Any], prefix: str) -> Iterator[PresetField]:
        for name, schema in table["properties"].items():
            if "$ref" in schema:
                yield from walk(root["$defs"][schema["$ref"].split("/")[-1]], f"{prefix}{name}.")
                continue
            yield PresetField(
                key=prefix + name,
                description=schema.get("description", ""),
                default=schema["default"],
                section_description=table.get("description", ""),
                alternatives=[s for s in schema.get("anyOf", [schema]) if s["type"] != "null"],
                decides=schema.get("decides", True),
            )

    return list(walk(root, prefix))
