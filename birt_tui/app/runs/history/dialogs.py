"""The dialogs that rename, tag and delete runs."""

from collections.abc import Sequence

from birt_engine import InputError
from birt_engine.runs import Run, annotate, parse_tags
from birt_tui.app.background import in_background
from birt_tui.app.base import BaseApp
from birt_tui.app.runs.history.scanner import Entry
from birt_tui.app.widgets.cells import left, plural
from birt_tui.app.widgets.dialogs import Prompt, Question

_NAMED = 5


async def describe(app: BaseApp, entry: Entry) -> None:
    run, annotations = entry.run, entry.annotations

    def keep(name: str, tags: str, note: str) -> None:
        if name != run.record.name:
            run.rename(name)
        annotate(run, parse_tags(tags), note)

    fields = {"Name": run.record.name, "Tags": " ".join(annotations.tags), "Note": annotations.note}
    hint = f"A new name for run {run.id}, tags to filter by, and a note. Tab moves between them."
    await app.push_screen_wait(Prompt("Describe", hint, fields, keep))
    job = app.queue.job_of(run)
    for other in filter(None, [app.shown_run, job.run if job else None]):
        if other.path == run.path:
            other.record = run.record


async def tag(app: BaseApp, entries: Sequence[Entry]) -> None:
    """The tags that they share are edited, and each keeps its others."""
    first, *others = (entry.annotations.tags for entry in entries)
    shared = [tag for tag in first if all(tag in tags for tags in others)]

    def keep(typed: str) -> None:
        for entry in entries:
            own = [tag for tag in entry.annotations.tags if tag not in shared]
            annotate(entry.run, list(dict.fromkeys([*own, *parse_tags(typed)])))

    title = f"Tag {plural(len(entries), 'run') if others else entries[0].summary.name}"
    hint = "Words apart by spaces. Filtering by #word finds them."
    await app.push_screen_wait(Prompt(title, hint, {"Tags": " ".join(shared)}, keep))


async def delete(app: BaseApp, runs: Sequence[Run]) -> None:
    """None is deleted while one of them trains, or is a model's version."""
    try:
        for run in runs:
            if app.queue.job_of(run):
                raise InputError(f"Run {run.id} is training or queued", "Stop it first, with s.")
            if model := run.listing_model():
                raise InputError(
                    f"Run {run.id} is a version of the model {model.name}",
                    "Prune its older versions, or delete the whole model, in Models (f6).",
                )
            run.refuse_if_live()
        if await app.push_screen_wait(_question(runs)):
            for run in runs:
                await in_background(run.delete)
                if app.shown_run and app.shown_run.path == run.path:
                    app.shown_run = None
    except InputError as error:
        app.refuse(error)
    except OSError as error:
        app.refuse(InputError(f"Cannot delete {error.filename}", f"{error.strerror}."))


def _question(runs: Sequence[Run]) -> Question:
    if len(runs) == 1:
        facts = [f"Run {runs[0].id} loses its history and its weights. This cannot be undone."]
        return Question(f"Delete {runs[0].record.name}?", facts, {"y": "Delete"})
    facts = [f"{run.id}  {left(run.record.name, 46).plain}" for run in runs[:_NAMED]]
    facts += [f"and {len(runs) - _NAMED:,} more"] * (len(runs) > _NAMED)
    facts += ["", "They lose their histories and their weights. This cannot be undone."]
    return Question(f"Delete {len(runs):,} runs?", facts, {"y": "Delete all"})
