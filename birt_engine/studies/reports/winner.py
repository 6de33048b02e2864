"""Choosing the best row of a tuning sweep, and writing its settings as a preset."""

import textwrap
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import tomlkit

from birt_engine.common.errors import InputError
from birt_engine.common.outputs import write_files
from birt_engine.common.text import printable
from birt_engine.config.presets.editing import new_preset_file
from birt_engine.config.presets.fields import nest, preset_fields, settings_of
from birt_engine.config.presets.preset import Preset
from birt_engine.studies.reports.measures import OWN, is_less_better
from birt_engine.studies.reports.rows import Report, Row, listed

_TITLE = "Cannot choose the best settings"
_LOST = {"diverged", "failed"}  # settings that did this on any seed cannot win


class Winner(NamedTuple):
    row: Row
    reason: str


def refuse_test_images(presets: Iterable[Preset]) -> None:
    if any(preset.evaluated_on == "test" for preset in presets):
        raise InputError(
            _TITLE,
            "Runs are scored on the test images, so the winner's test accuracy would be too high. "
            "Sweep with --set data.validation_share=0.1.",
        )


def choose_winner(report: Report, key: str = "last_accuracy") -> Winner:
    """By the mean over the seeds that all the rows have. Of equals, the first wins."""
    refuse_test_images(row.example.preset for row in report.rows)
    if key.startswith(OWN):
        raise InputError(_TITLE, f"It is not known whether more of {key} is better. Name another.")
    if lessons := [row.title for row in report.rows if row.example.taught_from]:
        raise InputError(_TITLE, f"A preset cannot repeat a lesson. Leave out {listed(lessons)}.")
    if waiting := [row.title for row in report.rows if row.unfinished - _LOST]:
        raise InputError(_TITLE, f"Finish the runs of {listed(waiting)} first.")
    rows = [row for row in report.rows if not row.unfinished]
    scores = [
        {seed: v for seed, v in zip(row.seeds, row.values(key), strict=True) if v is not None}
        for row in rows
    ]
    if not rows:
        raise InputError(_TITLE, "Every row has a run that diverged or failed.")
    if not (seeds := sorted(set(scores[0]).intersection(*scores))):
        raise InputError(_TITLE, f"There is no seed for which every row has {key}.")
    means = [fmean(each[seed] for seed in seeds) for each in scores]
    best = (min if is_less_better(key) else max)(means)
    row = rows[means.index(best)]
    return Winner(
        row,
        f"{printable(row.title)} was the best of {len(report.rows)} on the validation images, "
        f"with a mean {key} of {best:.2f} over the seeds {', '.join(map(str, seeds))}.",
    )


def winner_path(name_or_path: str) -> Path:
    """A file that ends in .toml, or else a new one among the user's presets."""
    if not name_or_path.endswith(".toml"):
        return new_preset_file(name_or_path).path
    path = Path(name_or_path).expanduser()
    if len(path.stem) > 200 or path.exists():
        raise InputError(f"Cannot save {path}", "Choose a short name that no file has yet.")
    return path


def write_winner(winner: Winner, path: Path) -> None:
    """The preset trains on all the training images, and is scored on the test images."""
    fields = preset_fields()
    settings = settings_of(winner.row.example.preset)
    settings |= {"name": path.stem, "data.validation_share": None}
    changed = {k: v for k, v in settings.items() if k not in fields or v != fields[k].default}
    comment = textwrap.fill(winner.reason, 100, initial_indent="# ", subsequent_indent="# ")
    write_files(path.parent, {path.name: f"{comment}\n{tomlkit.dumps(nest(changed))}".encode()})
