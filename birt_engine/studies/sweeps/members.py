"""A sweep's runs on disk: finding those that exist, making the others, and their queue status."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.common.paths import runs_folder
from birt_engine.common.text import slug
from birt_engine.runs.events import Status
from birt_engine.runs.folder import Run
from birt_engine.runs.heartbeat import claim, live_writer
from birt_engine.runs.lookup import scan_runs
from birt_engine.runs.recorder import set_status
from birt_engine.runs.summary import RunSummary
from birt_engine.studies.sweeps.expansion import Sweep, Trial
from birt_engine.studies.sweeps.sources import is_outdated

# A diverged run would only diverge again from its checkpoint.
SETTLED: tuple[Status, ...] = ("finished", "diverged")


class Member(NamedTuple):
    run: Run
    device: str  # as the sweep asks now, which may differ from when the run was made


def sweep_folder(name: str) -> Path:
    """Holds the sweep's lock and Slurm's logs. Its runs are in the ordinary runs folder."""
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return runs_folder().with_name("sweeps") / f"{slug(name)}-{digest}"


@contextmanager
def sweep_lock(name: str) -> Iterator[None]:
    """Be the only process that makes and starts this sweep's runs."""
    folder = sweep_folder(name)
    if writer := live_writer(folder):
        message = f"Process {writer.pid} on {writer.host} directs it. Stop that first, or wait."
        raise InputError(f"Sweep {name} is already running", message)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"{error.strerror}. Set BIRT_TUI_HOME to keep runs elsewhere."
        raise InputError(f"Cannot make {folder}", message) from error
    with claim(folder):
        yield


def runs_of(name: str) -> list[tuple[Run, RunSummary]]:
    """Oldest first."""
    return [entry for entry in reversed(scan_runs().runs) if entry[1].sweep == name]


def existing_runs(name: str) -> dict[str, Run]:
    """By their trial's identity. Of twins, as after copying runs in, a finished one counts.

    What a plug-in trained before it was edited does not count.
    """
    current = [(r, s) for r, s in runs_of(name) if not is_outdated(s) or _has_nothing_to_lose(r)]
    finished_last = sorted(current, key=lambda entry: entry[1].status == "finished")
    return {Trial(s.sweep_variant, s.preset).identity: run for run, s in finished_last}


def create_members(sweep: Sweep) -> list[Member]:
    """A run for every trial, in the trials' order. Call it under `sweep_lock`."""
    existing = existing_runs(sweep.name)
    members, made = [], []
    try:
        for trial in sweep.trials:
            run = existing.get(trial.identity)
            if run and run.preset.runtime != trial.preset.runtime and _has_nothing_to_lose(run):
                run.delete()  # so that a run which failed for its runtime.* gets the new ones
                run = None
            if run is None:
                run = Run.create(trial.preset, sweep=sweep.name, sweep_variant=trial.variant)
                made.append(run)
            members.append(Member(run, trial.preset.runtime.device))
    except InputError:
        for run in made:
            run.delete()
        raise
    return members


def create_runs(sweep: Sweep) -> list[Run]:
    with sweep_lock(sweep.name):
        return [member.run for member in create_members(sweep)]


def _has_nothing_to_lose(run: Run) -> bool:
    ended_early = status_of(run) in ("failed", "stopped", "interrupted")
    return ended_early and not any(run.checkpoints_path.glob("*.pt"))


def summaries_of(runs: Iterable[Run]) -> list[RunSummary]:
    """Without the runs that were deleted in the meantime."""
    summaries = []
    for run in runs:
        with suppress(InputError):
            summaries.append(run.summary())
    return summaries


def status_of(run: Run) -> Status | None:
    """None once the run has been deleted."""
    return next((summary.status for summary in summaries_of([run])), None)


def needs_training(run: Run) -> bool:
    return status_of(run) not in (None, *SETTLED)


def mark(run: Run, status: Status, cause: str | None = None) -> None:
    """Leaves alone a run that has settled, that was deleted, or that some process is training."""
    if needs_training(run):
        with suppress(InputError, OSError):
            set_status(run, status, cause)


def enqueue(runs: Iterable[Run]) -> None:
    for run in runs:
        if status_of(run) != "queued":
            mark(run, "queued")


def dequeue(runs: Iterable[Run], cause: str) -> None:
    for run in runs:
        if status_of(run) == "queued":
            mark(run, "stopped", cause)
