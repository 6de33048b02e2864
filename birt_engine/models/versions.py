"""A version's way into its model: it waits its turn, takes a parent, and is listed at its end."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import Timeout

from birt_engine.common.errors import InputError
from birt_engine.common.locks import lock_at
from birt_engine.common.paths import models_folder
from birt_engine.models.change import Change
from birt_engine.models.planning import new_model_name
from birt_engine.models.settings import next_preset
from birt_engine.runs.folder import Run
from birt_engine.runs.lookup import open_run
from birt_engine.runs.model_file import read_model, updating_model
from birt_engine.runs.summary import RunSummary

_WAIT_SECONDS = 0.25


@contextmanager
def model_turn(name: str, while_waiting: Callable[[], object]) -> Iterator[None]:
    """One process at a time trains or removes a model's versions. `while_waiting` may raise."""
    models_folder().mkdir(parents=True, exist_ok=True)
    lock = lock_at(models_folder() / f".{name}.turn")
    while not lock.is_locked:
        try:
            lock.acquire(timeout=_WAIT_SECONDS)
        except Timeout:
            while_waiting()
    try:
        yield
    finally:
        lock.release()


def take_parent(run: Run, change: Change) -> Run | None:
    """Within the model's turn: settle the version's number, its parent and its preset."""
    name = str(run.record.model)
    if change.is_first:
        new_model_name(name, name)  # another run may have taken it meanwhile
        parent = open_run(change.parent) if change.parent else None
        run.update_record(version=1, taught_from=parent.id if parent else None)
        return parent
    model = read_model(name)
    if change.parent and change.parent not in model.versions.values():
        message = "It has been pruned. Delete this run, and make the change again."
        raise InputError(f"The version that run {run.id} changes is gone", message)
    parent = open_run(change.parent or model.folder_of())
    run.update_record(
        name=f"{name}@{model.next_version}",
        version=model.next_version,
        taught_from=parent.id,
        preset=next_preset(parent.preset, run.preset.data.path, change.settings),
    )
    return parent


def is_held_back(summary: RunSummary, change: Change) -> bool:
    return bool(summary.lesson and summary.lesson.is_clearly_worse and not change.force)


def list_version(run: Run) -> None:
    """Add a finished version to its model. It is put in use, unless that would lose something."""
    change, name = Change.of_run(run), str(run.record.model)
    if not change.is_first:
        read_model(name)  # a deleted model must not come back
    with updating_model(name) as model:
        if run.id in model.versions.values():
            return
        if change.is_first and model.versions:
            new_model_name(name, name)
        if (number := model.next_version) != run.record.version:  # it was killed just before this
            run.update_record(name=f"{name}@{number}", version=number)
        # If the model went back to another version meanwhile, that choice stands.
        is_next = change.parent or model.versions.get(model.in_use) == run.record.taught_from
        model.versions[number] = run.id
        if change.is_first or (is_next and not is_held_back(run.summary(), change)):
            model.in_use = number
