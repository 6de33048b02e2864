"""The dialogs that add, pack, prune and delete models."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from birt_engine import InputError, add_model, delete_model, pack_model, prune_model
from birt_engine.common import format_bytes, format_percent, no_progress
from birt_engine.models import plan_adoption, plan_prune, plan_reencoding
from birt_engine.runs import ModelFile, Run, new_model_name, scan_runs
from birt_tui.app.background import in_background, with_progress
from birt_tui.app.base import BaseApp
from birt_tui.app.widgets.choice import Choice
from birt_tui.app.widgets.dialogs import Prompt, Question
from birt_tui.app.widgets.path_prompt import PathPrompt, ask_source
from birt_tui.descriptions import describe_removal


def _do(app: BaseApp, work: Callable[[], str]) -> None:
    """It cannot be cancelled, so it outlives the screen. `work` says what it did."""

    async def follow() -> None:
        try:
            app.announce(await with_progress(lambda _: work(), no_progress))
        except InputError as error:
            app.refuse(error)
        if app.shown_run and not app.shown_run.path.exists():
            app.shown_run = None

    app.run_worker(follow())


async def _agrees(app: BaseApp, verb: str, subject: str, facts: list[str]) -> bool:
    answer = await app.push_screen_wait(Question(f"{verb} {subject}?", facts, {"y": verb}))
    return answer is not None


async def _ask_name(app: BaseApp, hint: str, suggestion: str) -> str | None:
    """Empty if none was typed, and None if the user cancelled."""
    names = []

    def take(typed: str) -> None:
        names.append(typed.strip() and new_model_name(typed.strip(), ""))

    await app.push_screen_wait(Prompt("The model's name", hint, {"Name": suggestion}, take))
    return names[0] if names else None


async def add(app: BaseApp) -> None:
    facts = ["A file that someone packed, or one of your finished runs."]
    key = await app.push_screen_wait(Question("Add a model", facts, {"f": "File", "r": "Run"}))
    if key == "f":
        await _add_file(app)
    elif key and (run := await _ask_run(app)):
        await add_run(app, run)


async def _add_file(app: BaseApp) -> None:
    path = await ask_source(app, "Add a model", "A packed model, or the folder of a finished run.")
    if path and path.is_dir():
        try:
            await add_run(app, Run(path))
        except InputError as error:
            app.refuse(error)
    elif path and (name := await _ask_name(app, "Leave it empty to keep its own.", "")) is not None:
        _do(app, partial(_added, path, name))


def _added(source: Path | Run, name: str) -> str:
    return f"Added the model {add_model(source, name or None).model}."


async def _ask_run(app: BaseApp) -> Run | None:
    listing = await in_background(scan_runs)
    found = {s.id: (run, s) for run, s in listing.runs if s.status == "finished" and not s.model}
    if not found:
        app.tell("There is no finished run yet.")
        return None
    labels = {
        i: f"{i}  {format_percent(s.last_accuracy):>6}  {s.name}" for i, (_, s) in found.items()
    }
    chosen = await app.push_screen_wait(Choice("Which run?", "The newest is first.", labels))
    return found[chosen][0] if chosen else None


async def add_run(app: BaseApp, run: Run) -> None:
    hint = f"Run {run.id} stays as it is, and a copy becomes the model's first version."
    suggestion = new_model_name(None, run.record.model or run.record.name)
    if (name := await _ask_name(app, hint, suggestion)) is None:
        return
    if run.record.model:  # a version's folder from elsewhere needs no training
        _do(app, partial(_added, run, name))
    else:
        await app.start_run(lambda: plan_adoption(run, name or None).make_run())


async def pack(app: BaseApp, version: Run) -> None:
    def write(path: Path) -> str:
        return f"Wrote {pack_model(version, path)}, {format_bytes(path.stat().st_size)}."

    def fault(path: Path) -> str:
        return "This is a folder. Name a file." if os.path.isdir(path) else ""

    record, hint = version.record, "One file, which a colleague can add, use and teach offline."
    prompt = PathPrompt(
        f"Pack {record.model}@{record.version}",
        hint,
        f"{record.model}-{record.version}.birt",
        fault,
    )
    if not (path := await app.push_screen_wait(prompt)):
        return
    if not os.path.exists(path) or await _agrees(app, "Replace", path.name, ["That file exists."]):
        _do(app, partial(write, path))


def _refuses_while_training(app: BaseApp, name: str) -> bool:
    if is_training := any(run.record.model == name for run in app.queue.runs):
        app.refuse(InputError(f"A version of {name} is training or queued", "Wait, or stop it."))
    return is_training


async def prune(app: BaseApp, model: ModelFile) -> None:
    def remove() -> str:
        prune_model(model.name)
        return f"Removed {what} of {model.name}."

    if _refuses_while_training(app, model.name):
        return
    try:
        what = describe_removal(await in_background(partial(plan_prune, model.name)))
    except InputError as error:
        app.refuse(error)
        return
    facts = [
        f"This removes {what}, and every trace of the photos that only they knew.",
        "It cannot be undone.",
    ]
    if not what:
        app.tell(f"{model.name} has no earlier version to remove.")
    elif await _agrees(app, "Prune", model.name, facts):
        _do(app, remove)


async def delete(app: BaseApp, name: str) -> None:
    def remove() -> str:
        delete_model(name)
        app.staged_edits.pop(name, None)
        return f"Deleted {name}."

    facts = [
        "All its versions go. Your photos stay where they are.",
        "It cannot be undone.",
    ]
    if not _refuses_while_training(app, name) and await _agrees(app, "Delete", name, facts):
        _do(app, remove)


async def reencode(app: BaseApp, name: str) -> None:
    facts = ["It is learnt again from its photos' files, as a new version. Its labels stay."]
    choices = {"b": "Both encoders", "f": "Fast: the small one"}
    if not (key := await app.push_screen_wait(Question(f"Re-encode {name}?", facts, choices))):
        return
    try:
        plan = await in_background(partial(plan_reencoding, name, fast=key == "f"))
    except InputError as error:
        app.refuse(error)
        return
    if not plan.notes or await _agrees(app, "Re-encode", name, list(plan.notes)):
        await app.start_run(plan.make_run)
