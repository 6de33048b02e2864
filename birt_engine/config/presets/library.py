"""The built-in and the user's presets, and finding one by path or name."""

import os
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.common.paths import presets_folder

MEASURED = "# Measured: "
_HEADER_CHARACTERS = 4000


class PresetFile(NamedTuple):
    name: str
    path: Path
    built_in: bool

    @property
    def owner(self) -> str:
        return "built-in" if self.built_in else "yours"


class Header(NamedTuple):
    """What the comments of a preset or a sweep file say of it."""

    description: str  # its first line
    measured: str  # its accuracy and time


def read_header(path: Path) -> Header:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = file.read(_HEADER_CHARACTERS).splitlines()
    except OSError:
        lines = []
    measured = [line.removeprefix(MEASURED) for line in lines if line.startswith(MEASURED)]
    first = [line.lstrip("# ") for line in lines[:1] if line.startswith("#")]
    return Header("".join(first).strip(), "".join(measured[:1]).strip())


def built_in_folder() -> Path:
    return Path(str(files("birt_presets")))


def list_presets() -> list[PresetFile]:
    """Built-ins come first, so a name always means the same published settings."""
    return [
        PresetFile(path.stem, path, built_in)
        for folder, built_in in ((built_in_folder(), True), (presets_folder(), False))
        for path in sorted(folder.glob("[!.]*.toml"), key=lambda path: path.stem)
    ]


def find_preset(path_or_name: str | Path) -> Path:
    path = Path(os.path.expanduser(path_or_name))
    if os.path.isfile(path):
        return path
    presets = {preset.name: preset.path for preset in reversed(list_presets())}
    if (name := str(path_or_name)) in presets:
        return presets[name]
    nearest = get_close_matches(path.stem.lower(), presets, n=1)
    hint = f"Did you mean {nearest[0]}?" if nearest else "`birt-tui presets list` shows the names."
    raise InputError(f"No preset {name}", f"It is neither a file nor a preset's name. {hint}")
