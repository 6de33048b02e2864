"""What a sweep varies, as read from a sweep file and from the command line."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from birt_engine.common.errors import InputError
from birt_engine.config.presets.fields import flatten, preset_fields
from birt_engine.config.presets.library import built_in_folder
from birt_engine.config.presets.loading import anchor_path, field_set_by, read_toml

MAX_RUNS = 10_000
Settings = dict[str, Any]  # by dotted key


@dataclass(frozen=True)
class Definition:
    """Every variant is crossed with every point of the grid, and with every seed."""

    title: str = ""
    shared: Settings = field(default_factory=dict)
    variants: dict[str, Settings] = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)
    seeds: list[int] = field(default_factory=list)  # none means the preset's own

    def extended(
        self, shared: Settings, grid: dict[str, list[Any]], seeds: list[int]
    ) -> "Definition":
        """With the command line's options laid over it."""
        grid = self.grid | grid
        seeds = seeds or grid.pop("seed", []) or ([] if "seed" in shared else self.seeds)
        shared = self.shared | anchor_path(shared, Path.cwd())
        return Definition(self.title, shared, self.variants, grid, seeds)


class _SweepFile(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    seeds: list[int] = []
    set: dict[str, Any] = {}
    grid: dict[str, Any] = {}
    variants: dict[str, dict[str, Any]] = {}


def shipped_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted((built_in_folder() / "sweeps").glob("*.toml"))}


def read_definition(path_or_name: str) -> Definition:
    path = Path(path_or_name)
    if not path.is_file():
        if path_or_name not in (shipped := shipped_sweeps()):
            message = f"It is neither a file nor a shipped sweep: {', '.join(shipped)}."
            raise InputError(f"No sweep file {path_or_name}", message)
        path = shipped[path_or_name]
    title = f"Invalid sweep file {path}"
    shape = "A sweep file holds seeds = [0, 1], [set], [grid] and [variants.NAME] tables."
    try:
        contents = _SweepFile.model_validate(read_toml(path))
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
        raise InputError(title, "\n".join([*faults, shape])) from error
    if not contents.model_fields_set:  # as a failed copy or `>` leaves it
        raise InputError(title, f"It is empty. {shape}")
    grid = flatten(contents.grid)
    if faulty := [key for key, values in grid.items() if not (isinstance(values, list) and values)]:
        raise InputError(title, "\n".join(f"grid.{key}: must list its values" for key in faulty))
    return Definition(
        title=path.stem,
        shared=_settings_in(contents.set, path.parent),
        variants={
            name: _settings_in(settings, path.parent)
            for name, settings in contents.variants.items()
        },
        grid={key: _anchored(key, values, path.parent) for key, values in grid.items()},
        seeds=contents.seeds,
    )


def _settings_in(table: Settings, folder: Path) -> Settings:
    """TOML has no null, so "" unsets a key, as `--set KEY=` does."""
    optional = {key for key, field in preset_fields().items() if field.optional}
    settings = {k: None if v == "" and k in optional else v for k, v in flatten(table).items()}
    return anchor_path(settings, folder)


def _anchored(key: str, values: Iterable[Any], folder: Path) -> list[Any]:
    return [_settings_in({key: value}, folder).get(key) for value in values]


def parse_grid(axes: Iterable[str]) -> dict[str, list[Any]]:
    """Read `KEY=A,B` arguments. Unknown keys are kept, to be reported with the other faults."""
    grid = {}
    for axis in axes:
        key, _, text = axis.partition("=")
        key, title = key.strip(), f"Cannot read the grid {axis}"
        known = field_set_by(key, text)
        # A comma within a list or within quotes does not end a value.
        texts = re.findall(r"""(?:\[[^][]*\]|"[^"]*"|'[^']*'|[^,])+""", text)
        if not (texts := [each.strip() for each in texts if each.strip()]):
            raise InputError(title, "Write it as KEY=A,B, such as memory.size=100,200.")
        if key in grid:
            raise InputError(title, f"{key} is there twice. Give all its values in one --grid.")
        grid[key] = _anchored(key, map(known.read, texts) if known else texts, Path.cwd())
    return grid


def parse_seeds(text: str) -> list[int]:
    """Read `0,1,2`, or ranges such as `0-4`, which include both ends."""
    seeds: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,12})(?:-(\d{1,12}))?\s*", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 1 <= len(span) <= MAX_RUNS:
            message = f"Write up to {MAX_RUNS:,} whole numbers as 0,1,2 or 0-4."
            raise InputError(f"Cannot read the seeds {text}", message)
        seeds += span
    return seeds
