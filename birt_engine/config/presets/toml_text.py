"""Writing TOML: a value, a whole preset, and changes to a file that keep its comments."""

import re
import tomllib
from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from birt_engine.config.presets.fields import flatten, nest, settings_of
from birt_engine.config.presets.preset import Preset

_HEADER = re.compile(r"^[ \t]*\[([\w. ]+)\].*\n", re.MULTILINE)


def to_toml(preset: Preset) -> str:
    return tomlkit.dumps(nest(settings_of(preset)))


def format_value(value: Any) -> str:
    """A setting as a user would type it."""
    if value is None:
        return ""
    return value if isinstance(value, str) else tomlkit.item(value).as_string()


def describe_settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key}={'unset' if value is None else format_value(value)}"
        for key, value in settings.items()
    )


def with_changes(text: str, changes: Mapping[str, Any]) -> str:
    """Set key by key, since replacing a table would lose its comments. None removes a key."""
    newline = "\r\n" if "\r\n" in text else "\n"
    text = text.replace("\r\n", "\n").rstrip("\n") + "\n"
    wanted = {
        k: v for k, v in (flatten(tomllib.loads(text)) | {**changes}).items() if v is not None
    }
    for key, value in changes.items():
        text = _with_change(text, key, value)
    if repr(sorted(flatten(tomllib.loads(text)).items())) != repr(sorted(wanted.items())):
        raise ValueError("its tables leave no place for them")  # by repr, as nan is not nan
    return text.replace("\n", newline)


def _with_change(text: str, key: str, value: Any) -> str:
    document, path = tomlkit.parse(text), key.split(".")
    table: Any = document
    while len(path) > 1 and isinstance(table.get(path[0]), Mapping):
        table = table[path.pop(0)]
    if value is None:
        table.pop(path[0], None)
    elif path[0] in table or isinstance(table, InlineTable):
        table[path[0]] = nest({".".join(path): value})[path[0]]
    else:  # among dotted keys or scattered tables, tomlkit may misplace a new key
        return _with_new_line(text, key, value, in_new_table=table is document and len(path) > 1)
    return tomlkit.dumps(document)


def _with_new_line(text: str, key: str, value: Any, in_new_table: bool) -> str:
    """Under the deepest header that leads to the key."""
    if in_new_table:
        text += f"\n[{key.rpartition('.')[0]}]\n"
    ends = {"": 0} | {h[1].replace(" ", "") + ".": h.end() for h in _HEADER.finditer(text)}
    prefix = max((prefix for prefix in ends if key.startswith(prefix)), key=len)
    line = f"{key.removeprefix(prefix)} = {tomlkit.item(value).as_string()}\n"
    return text[: ends[prefix]] + line + text[ends[prefix] :]
