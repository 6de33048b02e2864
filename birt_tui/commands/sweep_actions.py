"""What `birt-tui sweep` does with a valid sweep. Functions that train give the exit status."""

import shlex
import signal
from collections.abc import Sequence
from pathlib import Path

from birt_engine import Control, InputError
from birt_engine.runs import Run
from birt_engine.studies import sweeps
from birt_engine.studies.reports import Selection, choose_winner, report_by_settings
from birt_tui.commands.report import save_winner
from birt_tui.console.output import AFTER_SIGNAL, FAILED_RUN, show, show_json, tell
from birt_tui.console.report_table import show_report
from birt_tui.console.sweep_progress import SweepProgress, tally
from birt_tui.console.tables import table
from birt_tui.signals import stopping_on_signals
from birt_tui.sweep_worker import WORKER_COMMAND


def preview(sweep: sweeps.Sweep, as_json: bool) -> None:
    _tell_of_other_code(sweep)
    existing = sweeps.existing_runs(sweep.name)
    found = [(trial, existing.get(trial.identity)) for trial in sweep.trials]
    listing = [
        {
            "id": run and run.id,
            "status": run and sweeps.status_of(run),
            "sweep": sweep.name,
            "sweep_variant": trial.variant,
            "preset": trial.preset,
        }
        for trial, run in found
    ]
    if as_json:
        return show_json(listing)
    rows = [
        [t.preset.name, run.id if run else "", sweeps.status_of(run) if run else "new"]
        for t, run in found
    ]
    return show(
        table(["Run", "Id", "Status"], rows, f"Sweep {sweep.name} is valid", text_columns=3)
    )


def train_here(sweep: sweeps.Sweep, jobs: int | None, control: Control, as_json: bool) -> int:
    gpus = sweeps.find_gpus(devices := {trial.preset.runtime.device for trial in sweep.trials})
    if warning := sweeps.unused_gpu(devices):
        tell(f"Warning: {warning}")
    with stopping_on_signals(control.stop) as signals, sweeps.sweep_lock(sweep.name):
        members = _create_runs(sweep)
        runs = [member.run for member in members]
        with SweepProgress(runs) as progress:
            environments = sweeps.worker_environments(jobs, gpus)
            sweeps.train_locally(members, WORKER_COMMAND, environments, control, progress.poll)
    return _show_outcome(sweep, runs, signals, as_json)


def train_on_slurm(
    sweep: sweeps.Sweep, resources: sweeps.slurm.Resources, wait: bool, as_json: bool
) -> int:
    sweeps.slurm.require_slurm()
    executor, control = sweeps.slurm.slurm_executor(sweep.name, resources), Control()
    with stopping_on_signals(control.stop) as signals:
        with sweeps.sweep_lock(sweep.name):
            members = _create_runs(sweep)
            runs = [member.run for member in members]
            if ids := sweeps.slurm.submit(
                sweeps.slurm.awaiting_submission(members), executor, stopping_on_signals
            ):
                logs = sweeps.sweep_folder(sweep.name) / "slurm"
                tell(f"Submitted {len(ids)} jobs, from {ids[0]}. Their logs go to {logs}.")
        if wait:
            with SweepProgress(runs) as progress:
                sweeps.slurm.follow(runs, control, progress.poll)
        # A lost connection to the login node must not cancel days of work.
        if control.stop_cause and {signal.Signals(n).name for n in signals} != {"SIGHUP"}:
            sweeps.slurm.cancel(runs, control.stop_cause)
    return _show_outcome(sweep, runs, signals, as_json)


def cancel_on_slurm(sweep: sweeps.Sweep, as_json: bool) -> None:
    sweeps.slurm.require_slurm()
    if not (runs := [run for run, _ in sweeps.runs_of(sweep.name)]):
        message = "Give the preset and the options that it was submitted with, or its --name."
        raise InputError(f"No sweep {sweep.name}", message)
    with sweeps.sweep_lock(sweep.name):
        sweeps.slurm.cancel(runs, "Its Slurm job was cancelled.")
    _show_outcome(sweep, runs, [], as_json)


def save_best(sweep: sweeps.Sweep, path: Path) -> None:
    existing = sweeps.existing_runs(sweep.name)
    runs = [existing[trial.identity] for trial in sweep.trials if trial.identity in existing]
    entries = [(run, run.summary()) for run in runs]
    if {summary.status for _, summary in entries} <= {*sweeps.SETTLED, "failed"}:
        save_winner(choose_winner(report_by_settings(Selection(entries, []))), path)
    else:
        tell(f"Run the same command again to write {path}, as some runs have not ended.")


def _tell_of_other_code(sweep: sweeps.Sweep) -> None:
    for notice in sweeps.source_notices(summary for _, summary in sweeps.runs_of(sweep.name)):
        tell(f"Warning: {notice}")


def _create_runs(sweep: sweeps.Sweep) -> list[sweeps.Member]:
    _tell_of_other_code(sweep)
    members = sweeps.create_members(sweep)
    tell(f"Sweep {sweep.name}: {tally(sweeps.summaries_of(member.run for member in members))}")
    if others := len(sweeps.runs_of(sweep.name)) - len(members):
        tell(f"It holds {others} more runs from earlier, which `birt-tui report` includes.")
    return members


def _show_outcome(
    sweep: sweeps.Sweep, runs: Sequence[Run], signals: Sequence[int], as_json: bool
) -> int:
    entries = [(run, summary) for run in runs for summary in sweeps.summaries_of([run])]
    summaries = [summary for _, summary in entries]
    statuses = {summary.status for summary in summaries}
    try:
        if as_json:
            show_json(summaries)
        elif "finished" in statuses:
            show_report(report_by_settings(Selection(entries, [])))
    except OSError:
        if not signals:  # after SIGHUP there may be no terminal to print on
            raise
    tell(f"Sweep {sweep.name}: {tally(summaries)}")
    if statuses - {*sweeps.SETTLED, "queued", "running"}:
        tell("Run the same command again to carry on.")
    tell(f"Tables and figures: birt-tui report {shlex.quote(sweep.name)} --out FOLDER")
    if signals and statuses - {*sweeps.SETTLED}:
        return AFTER_SIGNAL + signals[0]
    return FAILED_RUN if statuses & {"failed", "diverged", "interrupted"} else 0
