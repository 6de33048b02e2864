"""Listing models and their versions."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.models.erasing import finish_removals
from birt_engine.runs.folder import Run
from birt_engine.runs.lineage import LessonCost
from birt_engine.runs.model_file import model_names, read_model


class ModelInfo(NamedTuple):
    name: str
    version: int  # the one in use, which the next three are of
    classes: int
    photos: int
    accuracy: float | None
    versions: int
    bytes: int  # of all its versions, with what they share counted once


class VersionInfo(NamedTuple):
    version: int
    run: str
    change: str
    accuracy: float | None
    in_use: bool
    created: datetime
    parent: int | None  # the version that it was made from, unless that is pruned
    scored_on: str | None
    scored_images: int | None
    cost: LessonCost | None  # against its parent


def list_models() -> list[ModelInfo]:
    """One damaged model does not hide the others."""
    finish_removals()
    models = []
    for name in model_names():
        with suppress(InputError):
            model = read_model(name)
            run, folders = Run(model.folder_of()), map(model.folder_of, model.versions)
            counts, accuracy = run.finished().prepared.train_counts, run.summary().last_accuracy
            sizes = len(counts), sum(counts), accuracy, len(model.versions), _bytes_of(folders)
            models.append(ModelInfo(name, model.in_use, *sizes))
    return models


def _bytes_of(folders: Iterable[Path]) -> int:
    stats = [file.stat() for folder in folders for file in folder.rglob("*") if file.is_file()]
    return sum({stat.st_ino: stat.st_size for stat in stats}.values())


def model_log(name: str) -> list[VersionInfo]:
    """The model's versions, oldest first."""
    finish_removals()
    model = read_model(name.partition("@")[0])
    number_of, log = {run: number for number, run in model.versions.items()}, []
    for number, run in sorted(model.versions.items()):
        summary = Run(model.folder_of(number)).summary()
        log.append(
            VersionInfo(
                version=number,
                run=run,
                change=summary.change or "",
                accuracy=summary.last_accuracy,
                in_use=number == model.in_use,
                created=summary.created,
                parent=number_of.get(summary.taught_from or ""),
                scored_on=summary.scored_on,
                scored_images=summary.scored_images,
                cost=summary.lesson,
            )
        )
    return log
