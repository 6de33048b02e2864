"""Listing models and their versions, going back, and removing them."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.common.files import remove
from birt_engine.models.saved_answers import erase_answers
from birt_engine.models.versions import model_turn
from birt_engine.runs.folder import Run
from birt_engine.runs.image_record import KnownImage
from birt_engine.runs.lineage import LessonCost
from birt_engine.runs.lookup import list_records, open_run
from birt_engine.runs.model_file import model_names, model_path, read_model, updating_model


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


def use_version(name: str, version: int) -> None:
    """Put an earlier or a later version in use, at once."""
    read_model(name)
    with updating_model(name) as model:
        Run(model.folder_of(version)).finished()
        model.in_use = version


def prune_model(name: str) -> list[int]:
    """Remove the versions before the one in use, and every trace of the photos only they knew.

    Gives their numbers.
    """
    read_model(name)
    with model_turn(name, _refusing(name)):
        with updating_model(name) as model:
            older = [number for number in model.versions if number < model.in_use]
            model.versions = {n: run for n, run in model.versions.items() if n not in older}
        kept = [Run(model.folder_of(number)) for number in model.versions]
        _remove_unlisted(name, {i.digest for run in kept for i in run.image_record().images})
    return older


def delete_model(name: str) -> None:
    """Remove a model, all its versions, and what the caches hold of its photos."""
    read_model(name)
    with model_turn(name, _refusing(name)):
        erase_answers(name)
        remove(model_path(name))
        _remove_unlisted(name, set())


def _refusing(name: str) -> Callable[[], None]:
    def refuse() -> None:
        raise InputError(f"The model {name} is being changed", "Wait until that has ended.")

    return refuse


def _remove_unlisted(name: str, kept_digests: set[str]) -> None:
    """Unfinished versions go too. The caches go first, so that a kill leaves this to do again."""
    from birt_engine.data.cache.clearing import forget_images  # NumPy is slow to import

    runs = [open_run(record.id) for record in list_records() if record.model == name]
    unlisted = [run for run in runs if not run.listing_model() and not run.is_live]
    gone: list[KnownImage] = []
    for run in unlisted:
        with suppress(InputError):  # an unfinished one has no record
            gone += [i for i in run.image_record().images if i.digest not in kept_digests]
    if gone:
        erase_answers(name, {image.pixels for image in gone})
        forget_images(
            {bytes.fromhex(image.digest) for image in gone},
            {bytes.fromhex(image.pixels) for image in gone},
        )
    for run in unlisted:
        run.delete()
