"""Editing a preset, and saving it with its comments."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Self

from birt_engine.common.errors import InputError, PresetError
from birt_engine.common.files import replace_text
from birt_engine.common.paths import presets_folder
from birt_engine.common.text import printable
from birt_engine.config.presets.fields import preset_fields, settings_of
from birt_engine.config.presets.library import MEASURED, PresetFile, list_presets
from birt_engine.config.presets.loading import (
    RETIRED_KEYS,
    anchor_path,
    build_preset,
    read_settings,
)
from birt_engine.config.presets.preset import Preset
from birt_engine.config.presets.toml_text import to_toml, with_changes
from birt_engine.methods.registry import find_method, method_named

MAX_NAME_LENGTH = 60  # so that any script fits a file name's 255 bytes
_REPLAY = "loss.replay"  # unset, it is the method's own weight
_PATH_CHARACTERS = re.compile(r'[/\\:*?"<>|]')


class Draft:
    """A preset's settings while they are edited. They need not be valid."""

    def __init__(self, settings: Mapping[str, Any], file: PresetFile | None = None) -> None:
        self.file = file
        defaults = {key: field.default for key, field in preset_fields().items()}
        self.saved = defaults | dict(settings)
        self.values = dict(self.saved)
        self._replay_is_unset = _REPLAY not in settings
        self._follow_method()

    @classmethod
    def open(cls, file: PresetFile) -> Self:
        settings = written = read_settings(file.path)
        with suppress(PresetError):  # a faulty file opens too, so that it can be mended
            settings = settings_of(build_preset(written, file.name))
        if _REPLAY not in written:
            settings.pop(_REPLAY, None)
        return cls(settings, file)

    @classmethod
    def of_preset(cls, preset: Preset) -> Self:
        settings = settings_of(preset)
        if settings[_REPLAY] == _replay_weight(preset.method):
            del settings[_REPLAY]
        return cls(settings)

    @property
    def title(self) -> str:
        return self.file.name if self.file else str(self.saved["name"])

    @property
    def can_overwrite(self) -> bool:
        return self.file is not None and not self.file.built_in

    @property
    def changes(self) -> dict[str, Any]:
        return {key: v for key, v in self.values.items() if not _same(v, self.saved[key])}

    @property
    def settings(self) -> dict[str, Any]:
        """The values, without one that is left for each method of a sweep to choose."""
        is_left = self._replay_is_unset and _REPLAY not in self.changes
        return {key: v for key, v in self.values.items() if not (is_left and key == _REPLAY)}

    def set(self, key: str, value: Any) -> None:
        """None stands for the field's default."""
        default = preset_fields()[key].default
        if key == _REPLAY:
            default = _replay_weight(self.values["method"])
        self.values[key] = default if value is None else value
        self._follow_method()

    def revert(self) -> None:
        self.values = dict(self.saved)
        self._follow_method()

    def _follow_method(self) -> None:
        if self._replay_is_unset and _REPLAY not in self.changes:
            self.saved[_REPLAY] = self.values[_REPLAY] = _replay_weight(self.values["method"])

    def build(self) -> Preset:
        """A path that was typed is relative to the working folder, as in `--set`."""
        return build_preset(anchor_path(self.values, Path.cwd()), self.title)

    def save(self) -> PresetFile:
        """Only the changes are written, so edits made to the file meanwhile stay too."""
        if self.file is None or self.file.built_in:
            raise InputError(f"Cannot overwrite {self.title}", "Save it under a new name.")
        self._write(self.file.path.resolve(), self.changes)
        return self.file

    def save_as(self, name: str) -> PresetFile:
        """The new preset's runs take its name, unless `name` was edited."""
        file = new_preset_file(name)
        changes = {"name": file.name} | self.changes
        if self.file and self.file.path.parent != file.path.parent and self.values["data.path"]:
            changes["data.path"] = self.values["data.path"]  # it may be relative to the old file
        self._write(file.path, changes)
        return file

    def _write(self, path: Path, changes: Mapping[str, Any]) -> None:
        if not os.path.isabs(os.path.expanduser(str(changes.get("data.path")))):
            changes = anchor_path(changes, Path.cwd())
        try:
            replace_text(
                path, with_changes(self._text(), {**dict.fromkeys(RETIRED_KEYS), **changes})
            )
        except OSError as error:
            raise InputError(f"Cannot save {path}", f"{error.strerror}.") from error
        except ValueError as error:
            message = f"The file does not take these changes ({error}). Mend it in a text editor."
            raise InputError(f"Cannot save {path}", message) from error

    def _text(self) -> str:
        if self.file and self.file.path.exists():
            text = self.file.path.read_bytes().decode("utf-8-sig")
            # A built-in preset's figures do not hold for a changed copy.
            return re.sub(f"(?m)^{MEASURED}.*\n", "", text) if self.file.built_in else text
        known = {key: self.saved[key] for key in preset_fields()}
        return to_toml(build_preset(known, self.title))


def _replay_weight(method: object) -> Any:
    name = find_method(str(method))
    return method_named(name).replay_weight if name else preset_fields()[_REPLAY].default


def _same(one: Any, other: Any) -> bool:
    """1 is 1.0, but it is not true."""
    return one is other or (one == other and isinstance(one, bool) == isinstance(other, bool))


def new_preset_file(name: str) -> PresetFile:
    """Where a new preset goes. Its name can neither pick a path nor hide another preset."""
    name = name.strip().removesuffix(".toml")
    title = "Choose another name"
    if not 1 <= len(name) <= MAX_NAME_LENGTH:
        raise InputError(title, f"A name takes 1 to {MAX_NAME_LENGTH} characters.")
    if name.startswith(".") or _PATH_CHARACTERS.search(name) or printable(name) != name:
        raise InputError(title, 'A name cannot start with a dot or hold / \\ : * ? " < > |.')
    for other in list_presets():
        if other.name.casefold() == name.casefold():
            owner = "a built-in preset" if other.built_in else "one of your presets"
            raise InputError(title, f"{other.name} is {owner}.")
    return PresetFile(name, presets_folder() / f"{name}.toml", built_in=False)


def free_name(name: str, suffix: str = "copy") -> str:
    """A name like this one that `new_preset_file` accepts."""
    stem = _PATH_CHARACTERS.sub("-", printable(name)).lstrip(". ")[: MAX_NAME_LENGTH - 20]
    taken = {preset.name.casefold() for preset in list_presets()}
    candidates = (f"{stem}-{suffix}" + (f"-{n}" if n > 1 else "") for n in count(1))
    return next(candidate for candidate in candidates if candidate.casefold() not in taken)
