"""A sweep's runs on disk: finding those that exist, and making the others."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from birt_engine.common.errors import InputError
from birt_engine.common.locks import lock_at
from birt_engine.common.paths import runs_folder
from birt_engine.common.text import slug
from birt_engine.methods.registry import find_method, source_of
from birt_engine.runs.folder import Run
from birt_engine.runs.lookup import scan_runs
from birt_engine.runs.summary import RunSummary
from birt_engine.studies.queue.devices import capacity_for
from birt_engine.studies.sweeps.expansion import Sweep, Trial
from birt_engine.studies.sweeps.statuses import needs_training, status_of


def sweep_folder(name: str) -> Path:
    """Holds the sweep's lock and Slurm's logs. Its runs are in the ordinary runs folder."""
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return runs_folder().with_name("sweeps") / f"{slug(name)}-{digest}"


@contextmanager
def sweep_lock(name: str) -> Iterator[None]:
    """One process at a time makes or submits a sweep's runs, and the others wait."""
    folder = sweep_folder(name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"{error.strerror}. Set BIRT_TUI_HOME to keep runs elsewhere."
        raise InputError(f"Cannot make {folder}", message) from error
    with lock_at(folder / "lock").acquire(timeout=-1):
        yield


def runs_of(name: str) -> list[tuple[Run, RunSummary]]:
    """Oldest first."""
    return [entry for entry in reversed(scan_runs().runs) if entry[1].sweep == name]


def existing_runs(name: str) -> dict[str, Run]:
    """By their trial's identity. Of twins, as after copying runs in, a finished one counts.

    What a plug-in trained before it was edited does not count.
    """
    current = [(r, s) for r, s in runs_of(name) if not _is_outdated(s) or _has_nothing_to_lose(r)]
    finished_last = sorted(current, key=lambda entry: entry[1].status == "finished")
    trials = [(Trial(s.sweep_variant, s.preset), run) for run, s in finished_last]
    as_asked = {trial.identity_as_asked: run for trial, run in trials}
    return as_asked | {trial.identity: run for trial, run in trials}


def create_runs(sweep: Sweep) -> list[Run]:
    """A run for every trial, in the trials' order. Those that exist are not made again."""
    if sweep.trains_here:
        for device in {trial.preset.runtime.device for trial in sweep.trials}:
            capacity_for(device, None)  # refuses one that is not here
    runs, made = [], []
    with sweep_lock(sweep.name):
        existing = existing_runs(sweep.name)
        try:
            for trial in sweep.trials:
                if run := existing.get(trial.identity):
                    _update_runtime(run, trial)
                else:
                    run = Run.create(trial.preset, sweep=sweep.name, sweep_variant=trial.variant)
                    made.append(run)
                runs.append(run)
        except InputError:
            for run in made:
                run.delete()
            raise
    return runs


def _update_runtime(run: Run, trial: Trial) -> None:
    """A run may have failed for its `runtime.*`. Once it has a checkpoint, it can only move."""
    own, asked = run.preset.runtime, trial.preset.runtime
    if own != asked and needs_training(run) and not run.is_live:
        moved = own.model_copy(update={"device": asked.device})
        runtime = asked if _has_nothing_to_lose(run) else moved
        run.update_record(preset=run.preset.model_copy(update={"runtime": runtime}))


def _has_nothing_to_lose(run: Run) -> bool:
    ended_early = status_of(run) in ("failed", "stopped", "interrupted")
    return ended_early and not any(run.checkpoints_path.glob("*.pt"))


def _has_other_source(summary: RunSummary) -> bool:
    """A run that recorded no source of its method is taken to have today's."""
    source, method = summary.method_source, summary.preset.method
    return bool(source and find_method(method) and source.digests != source_of(method).digests)


def _is_outdated(summary: RunSummary) -> bool:
    """Never for a built-in method, as releases change its file without changing its results."""
    return _has_other_source(summary) and not source_of(summary.preset.method).is_built_in


def source_notices(name: str) -> Iterator[str]:
    """Of a sweep's finished runs whose method's code has changed since."""
    changed = (s for _, s in runs_of(name) if s.status == "finished" and _has_other_source(s))
    for method, runs in Counter(summary.preset.method for summary in changed).items():
        consequence = (
            "They are not trained again. If you edited it, give the sweep another --name."
            if source_of(method).is_built_in
            else "They keep rows of their own, and today's code gets new runs."
        )
        yield f"Other code of {method} trained {runs} of this sweep's runs. {consequence}"
