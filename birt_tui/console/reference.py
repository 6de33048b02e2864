"""The page that lists every preset key, made from the schema."""

from collections.abc import Iterator
from itertools import groupby

from birt_engine.config import format_value, preset_fields


def reference_lines() -> Iterator[str]:
    yield "# Preset reference\n"
    command = "`birt-tui presets reference`"
    yield f"{command} prints this page from the schema. [Presets and runs](runs.md) says"
    yield "how to write one. Names in brackets are the paper's symbols and the study's settings."
    for section, grouped in groupby(preset_fields().values(), key=lambda field: field.section):
        fields = list(grouped)
        yield f"\n## {section or 'Top level'}\n\n{fields[0].section_description}\n"
        yield "| Key | Default | Allowed | Meaning |\n|---|---|---|---|"
        for field in fields:
            default = "unset" if field.optional else f"`{format_value(field.default)}`"
            yield f"| `{field.key}` | {default} | {field.allowed} | {field.description} |"
