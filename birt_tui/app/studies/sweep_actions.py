"""What the sweep screen's keys do to a study: label a row, save the best settings, and export."""

from functools import partial
from pathlib import Path

from birt_engine import InputError
from birt_engine.common import Progress, counted
from birt_engine.config import Draft, free_name, list_presets
from birt_engine.runs import Run, annotate
from birt_engine.studies import reports, sweeps
from birt_tui.app.background import in_background
from birt_tui.app.base import BaseApp
from birt_tui.app.widgets.dialogs import Prompt, Question
from birt_tui.report_request import ReportRequest

VALIDATION_SHARE = 0.1


async def ask_label(app: BaseApp, row: reports.Row) -> None:
    def store(label: str) -> None:
        for run, _ in row.entries:
            annotate(run, label=label)

    hint = "Its name in tables and figures, here and in every report. Empty it to undo the change."
    await app.push_screen_wait(Prompt("Label the row", hint, {"Label": row.title}, store))


async def save_best(app: BaseApp, sweep: str | None, report: reports.Report, measure: str) -> None:
    if any(row.example.taught_from or row.example.model for row in report.rows):
        message = "A preset cannot repeat a lesson or a model's version. Leave those out."
        raise InputError("Cannot choose the best settings", message)
    if any(row.example.evaluated_on == "test" for row in report.rows):
        await _offer_validation(app, sweep or "tuning", report)
        return
    winner, saved = reports.choose_winner(report, measure), []

    def save(name: str) -> None:
        saved.append(path := reports.winner_path(name))
        reports.write_winner(winner, path)

    name = free_name(winner.row.example.name.partition(",")[0], "tuned")
    if await app.push_screen_wait(Prompt("Save the best", winner.reason, {"Name": name}, save)):
        facts = [
            "It trains on all the training images, and is scored on the test images.",
            "In the editor, ctrl+r starts one run, and ctrl+g runs it with several seeds.",
        ]
        question = Question(f"Saved {saved[-1].stem}", facts, {"o": "Open it"})
        files = [file for file in list_presets() if file.path == saved[-1]]
        if not files:
            app.announce(f"Saved {saved[-1].absolute()}.")
        elif await app.push_screen_wait(question):
            app.call_later(app.edit, Draft.open(files[0]))


async def _offer_validation(app: BaseApp, sweep: str, report: reports.Report) -> None:
    runs = [run for row in report.rows for run, _ in row.entries]
    facts = [
        "These runs are scored on the test images. Settings that are chosen on those would look "
        "better than they are.",
        "",
        f"Train the {counted(len(runs), 'run')} again, scored on {VALIDATION_SHARE:.0%} of the "
        "training images? Press b again once they have finished.",
    ]
    if await app.push_screen_wait(Question("Choose on validation images", facts, {"y": "Train"})):
        name = f"{sweep}-validation"
        made = await in_background(partial(_with_validation, name, runs))
        app.submit_all([run for run in made if sweeps.needs_training(run)])
        app.call_later(app.show_table, name, made)


def _with_validation(name: str, runs: list[Run]) -> list[Run]:
    trials = {}
    for run in sorted(runs, key=lambda run: run.record.created):
        draft = Draft.of_preset(run.preset)
        draft.set("data.validation_share", run.preset.data.validation_share or VALIDATION_SHARE)
        trial = sweeps.Trial(run.record.sweep_variant, draft.build())
        trials[trial.identity] = trial
    return sweeps.create_runs(sweeps.Sweep(name, list(trials.values()), []))


def export(request: ReportRequest, folder: Path, _: Progress) -> str:
    """Runs in the second process, as drawing takes seconds."""
    request.write(folder, *request.build())
    return f"Wrote to {folder}. Open its report.html in a browser."
