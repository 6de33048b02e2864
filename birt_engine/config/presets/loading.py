"""Builds a Preset from a TOML file and overrides, or reports all of its problems at once."""

import os
import reprlib
import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from birt_engine.common.errors import InputError, PresetError, Problem
from birt_engine.common.text import format_bytes, printable
from birt_engine.config.presets.conflicts import find_conflicts
from birt_engine.config.presets.fields import find_fields, flatten, nest, preset_fields
from birt_engine.config.presets.library import find_preset
from birt_engine.config.presets.preset import CONFLICTS_CHECKED_BY_CALLER, Preset
from birt_engine.config.schema.fields import PresetField
from birt_engine.config.schema.nesting import refuse_if_too_deep
from birt_engine.methods.registry import plug_ins

RETIRED_KEYS = ("data.reading",)  # they decide nothing now, but presets that users saved hold them
MAX_FILE_BYTES = 1_000_000
_LONGEST_KEY = 200  # in a message
_MOST_UNKNOWN_KEYS = 50  # any more, and the file is some other program's


def load_preset(path_or_name: str | Path, overrides: Mapping[str, Any] | None = None) -> Preset:
    """Read a preset by path or name. `overrides` maps dotted keys to values; None unsets one."""
    return build_preset(*_layered(path_or_name, overrides))


def load_template(path_or_name: str | Path, overrides: Mapping[str, Any] | None = None) -> Preset:
    """To be shown and not run: it may still lack its `data.path`."""
    return build_preset(*_layered(path_or_name, overrides), needs_path=False)


def _layered(
    path_or_name: str | Path, overrides: Mapping[str, Any] | None
) -> tuple[dict[str, Any], str]:
    path = find_preset(path_or_name)
    settings = read_settings(path)
    images = {key: value for key, value in settings.items() if key == "data.path"}
    settings |= anchor_path(images | flatten(overrides or {}), Path.cwd())
    return settings, f"{path} with its overrides" if overrides else str(path)


def read_toml(path: Path) -> dict[str, Any]:
    title = f"Cannot read {path}"
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            limit = format_bytes(MAX_FILE_BYTES)
            raise InputError(title, f"It holds {format_bytes(size)}, and the limit is {limit}.")
        refuse_if_too_deep(text := path.read_text(encoding="utf-8-sig"), title)
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(title, f"{error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(title, "It is not UTF-8 text. Save it again as UTF-8.") from error
    except ValueError as error:
        remedy = "Text takes straight quotes, a Windows path single ones, and decimals a point."
        raise InputError(title, f"It is not valid TOML: {error}. {remedy}") from error


def read_settings(path: Path) -> dict[str, Any]:
    """The file's dotted keys, unchecked. A preset with no name is named after its file."""
    if not (settings := flatten(read_toml(path))):  # as a failed copy or `>` leaves it
        remedy = "Start from a built-in one, as in `birt-tui presets show digits > mine.toml`."
        raise InputError(f"The preset {path} is empty", f"It sets no key. {remedy}")
    return anchor_path({"name": path.stem} | settings, path.parent)


def anchor_path(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Make paths absolute, so that the run resumes from any working folder."""

    def absolute(key: str) -> str:
        path = settings.get(key)
        if not path or not isinstance(path, str | Path) or "\0" in str(path):
            return ""
        return os.path.abspath(folder / os.path.expanduser(path))

    anchored = {}
    if root := absolute("data.path"):
        anchored["data.path"] = root
    # A label file is relative to the images, unless it is only found from `folder`.
    is_outside = os.path.isdir(root) and os.path.isfile(labels := absolute("data.labels"))
    if is_outside and not os.path.exists(os.path.join(root, settings["data.labels"])):
        anchored["data.labels"] = labels
    # Anything else is a model's name on Hugging Face.
    for key in ("model.pretrained", "model.second_encoder"):
        model = absolute(key)
        if model and (os.path.isdir(model) or str(settings[key]).startswith((".", "~"))):
            anchored[key] = model
    return {**settings, **anchored}


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `KEY=VALUE` arguments. Unknown keys are kept, for `build_preset` to report."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            message = "Write it as KEY=VALUE, such as training.epochs=2."
            raise InputError(f"Cannot read the setting {assignment}", message)
        field = field_set_by(key := key.strip(), text)
        # An empty value, as from an unset shell variable, must not pass for the default.
        overrides[key] = field.read(text) if field and (text.strip() or field.optional) else text
    return overrides


def field_set_by(key: str, text: str) -> PresetField | None:
    """None for an unknown key. Nesting is refused, unless the key takes any text as it is."""
    field = preset_fields().get(key)
    if field is None or field.kind != "string":
        refuse_if_too_deep(f"{key}={text}", f"Cannot read the setting {key[:_LONGEST_KEY]}")
    return field


def build_preset(settings: Mapping[str, Any], source: str, needs_path: bool = True) -> Preset:
    """Validate dotted settings. `source` names them in the PresetError."""
    fields = preset_fields()
    unknown = [key for key in settings if key not in fields and key not in RETIRED_KEYS]
    problems = list(map(_unknown_key, unknown[:_MOST_UNKNOWN_KEYS]))
    usable = {key: value for key, value in settings.items() if key in fields}
    preset = None
    while preset is None:  # without its faulty keys, the rest can still be checked
        try:
            preset = _validate(usable)
        except ValidationError as error:
            problems += _take_out_faulty(usable, error)
    faulty = {problem.key for problem in problems}
    if not needs_path and preset.data.path is None:
        faulty.add("data.path")
    problems += [c.problem for c in find_conflicts(preset) if not c.keys & faulty]
    if problems:
        raise PresetError(source, problems)
    return preset


def _take_out_faulty(settings: dict[str, Any], error: ValidationError) -> list[Problem]:
    problems = []
    for detail in error.errors():
        place = ".".join(map(str, detail["loc"])) + "."
        # A rule of a plug-in's own may fault its whole table.
        for key in [k for k in settings if place.startswith(f"{k}.") or k.startswith(place)]:
            value = settings.pop(key)
            message = f"must be {preset_fields()[key].allowed}, not {reprlib.repr(value)}"
            if key == "method":
                message = plug_ins().faults.get(str(value), message)
            elif detail["type"] == "value_error":
                message = detail["msg"]
            problems.append(Problem(key, message))
    if not problems:
        raise error
    return problems


def _validate(settings: Mapping[str, Any]) -> Preset:
    return Preset.model_validate(nest(settings), context=CONFLICTS_CHECKED_BY_CALLER)


def _unknown_key(key: str) -> Problem:
    fields, key = preset_fields(), printable(key[:_LONGEST_KEY])
    name = key.rpartition(".")[2]
    nearest = (
        [known for known in fields if known.startswith(f"{key}.")]
        or get_close_matches(key.lower(), fields, n=1, cutoff=0.85)
        or [known for known in fields if known.rpartition(".")[2] == name]
        or find_fields(name.replace("-", "_"))[:1]
        or get_close_matches(key.lower(), fields, n=1, cutoff=0)
    )
    return Problem(key, f"is not a preset key; did you mean {' or '.join(nearest[:3])}?")
