"""Putting a version in use: when it has been made, or when the user asks for it."""

import secrets

from birt_engine.common.errors import InputError
from birt_engine.models.change import Change
from birt_engine.models.erasing import finish_removals
from birt_engine.runs.folder import Run
from birt_engine.runs.model_file import ModelFile, new_model_name, read_model, updating_model


def list_version(run: Run, change: Change) -> None:
    """Add a finished version to its model. It is put in use, unless the guard objects to it."""
    name, cost = str(run.record.model), run.summary().lesson
    with updating_model(name) as model:
        if run.id in model.versions.values():
            return
        if change.is_first:
            new_model_name(name, name)  # another run may have taken it meanwhile
            model.id, number = secrets.token_hex(8), run.record.version or 1
        else:
            refuse_if_deleted(model, change)
            number = model.next_version
        if number != run.record.version:  # it was killed before it was listed
            run.update_record(name=f"{name}@{number}", version=number)
        is_accepted = change.is_first or change.overrides_guard or not (cost and cost.objections)
        # If the user went back to another version meanwhile, that choice stands.
        is_next = change.parent or model.versions.get(model.in_use) == run.record.taught_from
        model.versions[number], model.last_version = run.id, number
        if change.is_first or (is_accepted and is_next):
            model.in_use = number
        else:
            model.held_back.append(number)


def use_version(name: str, version: int) -> None:
    """Put an earlier or a later version in use, at once. A damaged one is refused."""
    finish_removals()
    Run(read_model(name).folder_of(version)).check_files()
    with updating_model(name) as model:
        read_model(name).folder_of(version)  # it may have been pruned or deleted meanwhile
        model.in_use = version
        model.held_back = [number for number in model.held_back if number != version]


def refuse_if_deleted(model: ModelFile | None, change: Change) -> None:
    if not (model and model.versions) or change.model_id not in (None, model.id):
        raise InputError(
            "The model that this change was made for has been deleted",
            "`birt-tui models list` shows the models that there are now.",
        )
