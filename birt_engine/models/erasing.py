"""Pruning and deleting a model, so that nothing is left of the photos that it no longer knows.

Two hidden files beside a model's own let a later command finish what a kill cut short:

    .NAME.removing   the runs to remove, written before the model's file stops listing them
    .NAME.cached     the digest of every photo that a change has read, written before it is decoded
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.common.files import remove, replace_text, retry_while_in_use
from birt_engine.common.leftovers import remove_leftovers
from birt_engine.common.paths import models_folder, runs_folder
from birt_engine.models.saved_answers import erase_answers
from birt_engine.runs.folder import Run
from birt_engine.runs.image_record import KnownImage
from birt_engine.runs.lookup import list_records
from birt_engine.runs.model_file import (
    ModelFile,
    find_model,
    is_model_name,
    model_lock,
    model_names,
    model_path,
    model_turn,
    read_model,
    updating_model,
)

_IMAGE_CACHES = ("decoded", "encoded", "archives")


class Removal(NamedTuple):
    """What a prune or a delete removes."""

    versions: dict[int, str]  # each one's run
    unfinished: dict[str, str]  # what each run that never became a version was to change


def plan_prune(name: str) -> Removal:
    """The versions before the one in use, and any later ones that hold a photo that it erased."""
    finish_removals()
    model = read_model(name)
    try:
        (in_use := Run(model.folder_of())).check_files()
    except InputError as error:
        raise InputError(
            f"Cannot prune {name}, as its version in use is damaged",
            f"{error.message} Or put another version in use, with `birt-tui models use`.",
        ) from error
    record = in_use.image_record()

    def holds_erased_photo(run: str) -> bool:
        images = _images_of(run) if record.erased else []
        return images is None or bool(record.erased_among(image.digest for image in images))

    versions = {
        number: run
        for number, run in model.versions.items()
        if number < model.in_use or (number > model.in_use and holds_erased_photo(run))
    }
    return Removal(versions, _unfinished(name, model))


def prune_model(name: str) -> list[int]:
    """Remove the versions before the one in use, and every trace of the photos only they knew.

    Unfinished changes go too, and later versions that hold an erased photo. Gives the numbers.
    """
    finish_removals()
    read_model(name)
    with _turn(name):
        with updating_model(name) as model:
            removal = plan_prune(name)
            begin_removal(name, [*removal.versions.values(), *removal.unfinished])
            model.last_version = model.next_version - 1
            for number in removal.versions:
                del model.versions[number]
        finish_removal(name)
    return sorted(removal.versions)


def plan_delete(name: str) -> Removal:
    """A model whose file is lost or damaged is found by its runs."""
    # On a disk that ignores case, `Shop` would find the file of `shop`.
    if not is_model_name(name) or (model_path(name).exists() and name not in model_names()):
        read_model(name)
    model = None
    with suppress(InputError):
        model = find_model(name)
    removal = Removal(model.versions if model else {}, _unfinished(name, model))
    traces = model_path(name), _hidden(name, "removing"), _hidden(name, "cached")
    if not (removal.unfinished or any(path.exists() for path in traces)):
        read_model(name)
    return removal


def delete_model(name: str) -> None:
    """Remove a model, all its versions, and what the caches hold of its photos."""
    plan_delete(name)
    with _turn(name):
        with model_lock(name):
            removal = plan_delete(name)
            begin_removal(name, [*removal.versions.values(), *removal.unfinished])
            remove(model_path(name))
        finish_removal(name)


def _unfinished(name: str, model: ModelFile | None) -> dict[str, str]:
    """One that waits for its turn is left to its own process."""
    listed = model.versions.values() if model else ()
    records = (r for r in list_records() if r.model == name and r.id not in listed)
    return {
        record.id: record.change or ""
        for record in records
        if (folder := runs_folder() / record.id).is_dir() and not Run(folder).is_live
    }


@contextmanager
def _turn(name: str) -> Iterator[None]:
    def refuse() -> None:
        message = "Wait until that has ended, or stop it with `birt-tui runs stop`."
        raise InputError(f"The model {name} is being changed", message)

    with model_turn(name, refuse):
        yield


def _hidden(name: str, kind: str) -> Path:
    return models_folder() / f".{name}.{kind}"


def _words(path: Path) -> list[str]:
    return path.read_text(errors="replace").split() if path.exists() else []


def note_cached(name: str, digests: Iterable[str]) -> None:
    """The caches are about to get these photos, which may never reach a version."""
    noted = _words(path := _hidden(name, "cached"))
    if new := set(digests).difference(noted):
        replace_text(path, "\n".join([*noted, *sorted(new)]))


def begin_removal(name: str, runs: Iterable[str]) -> None:
    """Within the model's turn. Those that the model still lists afterwards are spared."""
    path = _hidden(name, "removing")
    replace_text(path, "\n".join([*_words(path), *runs]))


def finish_removals() -> None:
    """Of all models, as far as no other process is at them."""
    for folder in (runs_folder(), models_folder()):
        remove_leftovers(folder)
    for path in models_folder().glob(".*.removing"):
        with suppress(InputError), _turn(name := path.stem[1:]):
            finish_removal(name)


def finish_removal(name: str) -> None:
    """Within the model's turn. The caches go first, as the runs say what is to be erased there."""
    if not (journal := _hidden(name, "removing")).exists():
        return
    model = find_model(name)
    listed = list(model.versions.values()) if model else []
    runs = [run for run in _words(journal) if run not in listed and run.isalnum()]
    _erase_photos(name, runs, [image for run in listed for image in _images_of(run) or []])
    if model is None:
        erase_answers(name)
    for run in runs:
        if (folder := runs_folder() / run).exists():
            retry_while_in_use(lambda: shutil.rmtree(folder.resolve()))
        folder.unlink(missing_ok=True)  # it may have been a link to the folder
    for run in listed:
        with suppress(InputError):  # a kill may have left what it was made from
            Run(runs_folder() / run).remove_working_files()
    for folder in (runs_folder(), models_folder()):
        remove_leftovers(folder)
    remove(journal)


def _erase_photos(name: str, runs: Iterable[str], kept: list[KnownImage]) -> None:
    from birt_engine.data.cache.clearing import clear_caches, forget_images  # NumPy is slow

    records = [_images_of(run) for run in runs]
    gone = [image for images in records for image in images or []]
    contents = {*_words(_hidden(name, "cached")), *(image.digest for image in gone)}
    contents -= {image.digest for image in kept}
    pixels = {image.pixels for image in gone} - {image.pixels for image in kept}
    erase_answers(name, pixels)
    forget_images({*map(bytes.fromhex, contents)}, {*map(bytes.fromhex, pixels)})
    if None in records:  # nothing says which photos a damaged version had
        clear_caches(_IMAGE_CACHES)
    remove(_hidden(name, "cached"))


def _images_of(run_id: str) -> list[KnownImage] | None:
    """None if the run is damaged."""
    if not (folder := runs_folder() / run_id).exists():
        return []
    try:
        run = Run(folder)
        return run.image_record().images if run.history().saved else []
    except InputError:
        return None
