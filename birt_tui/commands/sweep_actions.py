"""What `birt-tui sweep` does with a valid sweep. Functions that train give the exit status."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from birt_engine import Control, InputError
from birt_engine.common import counted, is_hang_up, stopping_on_signals
from birt_engine.runs import Run
from birt_engine.studies import queue, sweeps
from birt_engine.studies.reports import Selection, choose_winner, report_by_settings
from birt_tui.commands.queue import tell_of_paused
from birt_tui.commands.report import save_winner
from birt_tui.console.output import AFTER_SIGNAL, FAILED_RUN, show, show_json, tell
from birt_tui.console.report_table import show_report
from birt_tui.console.sweep_progress import SweepProgress, tally
from birt_tui.console.tables import table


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


def train_here(
    name: str,
    runs: Sequence[Run],
    jobs: int | None,
    control: Control,
    detach: bool,
    as_json: bool,
    device: str | None = None,
) -> int:
    """Queue the runs and, unless `detach`, follow them to their end."""
    unfinished = list(filter(sweeps.needs_training, runs))
    if warning := queue.unused_gpu_warning({device or r.preset.runtime.device for r in unfinished}):
        tell(f"Warning: {warning}")
    with stopping_on_signals(control.stop) as signals:
        queue.add_runs(unfinished, device, jobs, control.deadline)
        rows = queue.list_queue() if unfinished else []
        if others := sum(row.sweep != name for row in rows):
            tell(f"The queue also holds {counted(others, 'other run')}. See `birt-tui queue`.")
        tell_of_paused(rows)
        if not detach:
            with SweepProgress(runs) as progress:
                queue.wait_for_runs(runs, control, progress.poll)
                # A closed terminal or a dropped connection must not stop days of work.
                if control.stop_cause and not is_hang_up(signals):
                    queue.steer_and_wait(unfinished, "stop", control.stop_cause)
    return _show_outcome(name, runs, signals, as_json)


def train_on_slurm(
    sweep: sweeps.Sweep, resources: sweeps.Resources, wait: bool, as_json: bool
) -> int:
    sweeps.slurm.require_slurm()
    executor, control = sweeps.slurm.slurm_executor(sweep.name, resources), Control()
    with stopping_on_signals(control.stop) as signals:
        runs = create_runs(sweep)
        here = {row.run.path for row in queue.list_queue()}
        if ids := sweeps.slurm.submit(
            sweep.name, [r for r in runs if r.path not in here], executor
        ):
            logs = sweeps.sweep_folder(sweep.name) / "slurm"
            tell(f"Submitted {counted(len(ids), 'job')}, from {ids[0]}. Their logs go to {logs}.")
        if wait:
            with SweepProgress(runs) as progress:
                sweeps.slurm.follow(runs, control, progress.poll)
        if control.stop_cause and not is_hang_up(signals):
            sweeps.slurm.cancel(runs, control.stop_cause)
    return _show_outcome(sweep.name, runs, signals, as_json)


def cancel_on_slurm(sweep: sweeps.Sweep, as_json: bool) -> None:
    sweeps.slurm.require_slurm()
    if not (runs := [run for run, _ in sweeps.runs_of(sweep.name)]):
        message = "Give the preset and the options that it was submitted with, or its --name."
        raise InputError(f"No sweep {sweep.name}", message)
    sweeps.slurm.cancel(runs, "Its Slurm job was cancelled.")
    _show_outcome(sweep.name, runs, [], as_json)


def save_best(sweep: sweeps.Sweep, path: Path) -> None:
    existing = sweeps.existing_runs(sweep.name)
    runs = [existing[trial.identity] for trial in sweep.trials if trial.identity in existing]
    entries = [(run, run.summary()) for run in runs]
    if {summary.status for _, summary in entries} <= {*sweeps.SETTLED, "failed"}:
        save_winner(choose_winner(report_by_settings(Selection(entries, []))), path)
    else:
        tell(f"Run the same command again to write {path}, as some runs have not ended.")


def _tell_of_other_code(sweep: sweeps.Sweep) -> None:
    for notice in sweeps.source_notices(sweep.name):
        tell(f"Warning: {notice}")


def create_runs(sweep: sweeps.Sweep) -> list[Run]:
    _tell_of_other_code(sweep)
    runs = sweeps.create_runs(sweep)
    left = sum(map(sweeps.needs_training, runs))
    tell(f"Sweep {sweep.name} has {counted(len(runs), 'run')}, with {left:,} to train.")
    if others := len(sweeps.runs_of(sweep.name)) - len(runs):
        tell(f"It holds {others} more runs from earlier, which `birt-tui report` includes.")
    return runs


def _show_outcome(name: str, runs: Sequence[Run], signals: Sequence[int], as_json: bool) -> int:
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
    tell(f"Sweep {name}: {tally(summaries)}")
    if statuses - {*sweeps.SETTLED, "queued", "running", "paused"}:
        tell("Run the same command again to carry on.")
    elif statuses - {*sweeps.SETTLED}:
        tell(f"It goes on in the background. To stop it: birt-tui runs stop {shlex.quote(name)}")
    tell(f"Tables and figures: birt-tui report {shlex.quote(name)} --out FOLDER")
    if signals and statuses - {*sweeps.SETTLED}:
        return AFTER_SIGNAL + signals[0]
    return FAILED_RUN if statuses & {"failed", "diverged", "interrupted"} else 0
