"""Adding runs to the queue, and stopping, pausing and moving them, from any process."""

import hashlib
import os
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from birt_engine.common.control import ON_REQUEST, Control, Request
from birt_engine.common.errors import InputError
from birt_engine.config.presets.fields import flatten
from birt_engine.config.presets.loading import build_preset
from birt_engine.config.presets.preset import Preset
from birt_engine.methods.registry import built_in_methods
from birt_engine.runs.folder import Run
from birt_engine.runs.heartbeat import send_request
from birt_engine.runs.lookup import RunReference, as_run, folders_meant_by, list_records
from birt_engine.runs.summary import RunSummary
from birt_engine.studies.queue.devices import capacity_for, thread_variables
from birt_engine.studies.queue.state import Entry, Environment, editing_queue, read_queue, revive
from birt_engine.studies.reports.forecast import Forecast, Forecaster, encoding_of, experiment_of
from birt_engine.studies.sweeps import slurm
from birt_engine.studies.sweeps.definition import Definition, read_definition
from birt_engine.studies.sweeps.expansion import expand
from birt_engine.studies.sweeps.members import create_runs, runs_of
from birt_engine.studies.sweeps.statuses import mark, needs_training, status_of, summaries_of
from birt_engine.training.resources import checked_plan

_POLL_SECONDS = 0.2
_OBEYING_SECONDS = 60.0


def enqueue(
    *runs: Preset | RunReference,
    device: str | None = None,
    jobs: int | None = None,
    control: Control | None = None,
) -> list[RunSummary]:
    """Queue a new run of each preset, and carry on each run or sweep. Returns at once.

    Worker processes train them, `jobs` at a time. Of `control`, only its time limit is used.
    """
    for preset in (each for each in runs if isinstance(each, Preset)):
        check_preset(preset, device, jobs)  # all first, so that a refusal leaves no run behind
    found: list[Run] = []
    wanted: list[Run] = []
    for each in runs:
        sweep, group = find_run_or_sweep(Run.create(each) if isinstance(each, Preset) else each)
        found += group
        wanted += filter(needs_training, group) if sweep else group
    add_runs(wanted, device, jobs, control.deadline if control else None)
    steer(wanted, "proceed")
    return summaries_of(found)


def enqueue_sweep(
    preset: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    file: str | Path | None = None,
    seeds: Iterable[int] = (),
    grid: Mapping[str, list[Any]] | None = None,
    name: str | None = None,
    jobs: int | None = None,
) -> list[RunSummary]:
    """Queue the runs of a sweep that have yet to finish, and return the summaries of all."""
    definition = read_definition(str(file)) if file else Definition()
    definition = definition.extended(flatten(overrides or {}), dict(grid or {}), list(seeds))
    runs = create_runs(expand(preset, definition, name))
    add_runs(list(filter(needs_training, runs)), jobs=jobs)
    return summaries_of(runs)


def stop_runs(*runs: RunReference) -> list[RunSummary]:
    """Save and stop these runs or sweeps, whichever process trains them. Waiting ones leave."""
    return steer_and_wait(find_runs(*runs), "stop")


def pause_runs(*runs: RunReference) -> list[RunSummary]:
    """A run that trains saves, and keeps its device. A waiting one lets others go first."""
    return steer_and_wait(find_runs(*runs), "pause")


def continue_runs(*runs: RunReference) -> list[RunSummary]:
    """Undo `pause_runs`."""
    return steer_and_wait(find_runs(*runs), "proceed")


def move_runs(
    *runs: RunReference, to: int | None = None, by: int = 0, at_once: bool = False
) -> None:
    """Move waiting runs `to` a place among the waiting ones, counted from 1, or `by` some places.

    With `at_once`, they start now, and share a device with the runs that train there.
    """
    paths = {run.path for run in find_runs(*runs)}
    with editing_queue() as queue:
        waiting = [entry for entry in queue.entries if not entry.owner]
        if not (moved := [entry for entry in waiting if entry.path in paths]):
            raise InputError("Nothing to move", "Only a run that waits in the queue can be moved.")
        place = max(0, waiting.index(moved[0]) + by if to is None else to - 1)
        others = [entry for entry in waiting if entry.path not in paths]
        running = [entry for entry in queue.entries if entry.owner]
        queue.entries = running + others[:place] + moved + others[place:]
        for entry in moved if at_once else ():
            entry.at_once, entry.request = True, None


def wait_for_queue() -> None:
    """Return when the queue is empty, and its processes have exited."""
    wait_for_runs(None, Control())


def find_runs(*references: RunReference) -> list[Run]:
    found = (run for reference in references for run in find_run_or_sweep(reference)[1])
    return list({run.path: run for run in found}.values())


def find_run_or_sweep(reference: RunReference) -> tuple[str | None, list[Run]]:
    """A sweep's name and its runs, or None and one run. A unique beginning of a name will do."""
    try:
        return None, [as_run(reference)]
    except InputError:
        if (sweep := _find_sweep(str(reference))) is None:
            raise
        return sweep, [run for run, _ in runs_of(sweep)]


def _find_sweep(words: str) -> str | None:
    names = {r.sweep for r in list_records() if r.sweep and r.sweep.startswith(words)}
    if words in names:
        return words
    if not (words and names) or any(folders_meant_by(words)):
        return None
    if len(names) > 1:
        message = f"Give more of the name: {', '.join(sorted(names))}."
        raise InputError(f"Several sweeps start with {words}", message)
    return names.pop()


def check_preset(preset: Preset, device: str | None = None, jobs: int | None = None) -> None:
    """Refuse now what would be refused at its turn, perhaps hours later."""
    capacity_for(_checked_device(device) if device else preset.runtime.device, jobs)
    checked_plan(preset)


def add_runs(
    runs: Sequence[Run],
    device: str | None = None,
    jobs: int | None = None,
    deadline: float | None = None,
    take: bool = False,
) -> bool:
    """A run that is in the queue already keeps its place, and stays paused if it is.

    With `take`, this process takes the run if its turn has come, and must then call `train_taken`.
    Returns whether it did.
    """
    on_slurm = {run.path for run in slurm.submitted(runs)}
    runs = list({run.path: run for run in runs if run.path not in on_slurm}.values())
    entries, environment = _entries_for(runs, device and _checked_device(device), jobs)
    with editing_queue() as queue:
        places = {entry.path: entry for entry in queue.entries}
        for entry in entries:
            entry.deadline, queue.environments[entry.environment] = deadline, environment
            if not (earlier := places.setdefault(entry.path, entry)).owner:
                entry.request, places[entry.path] = earlier.request, entry
        queue.entries = list(places.values())
        if take and entries and (turn := queue.next_turn()) and turn[0] is entries[0]:
            entries[0].take(turn[1], os.getpid())
            return True
        for run in runs:
            if not places[run.path].owner:
                mark(run, "queued")
    forecasts = _forecasts(runs)  # it may have to survey the images, and the runs need not wait
    with editing_queue() as queue:
        for entry in queue.entries:
            if forecast := forecasts.get(entry.path):
                queue.forecast.setdefault(entry.experiment, max(1.0, forecast.training_seconds))
                entry.encoding_seconds = forecast.encoding_seconds
    return False


def _entries_for(
    runs: Sequence[Run], device: str | None, jobs: int | None
) -> tuple[list[Entry], Environment]:
    asked = [device or run.preset.runtime.device for run in runs]
    capacities = {name: capacity_for(name, jobs) for name in set(asked)}
    environment = Environment.current()
    at_once = max((sum(capacity.values()) for capacity in capacities.values()), default=1)
    environment.variables |= thread_variables(at_once)
    if any(run.preset.method not in built_in_methods() for run in runs):
        environment.plug_ins_read = time.time()
    key = _digest(environment.model_dump_json())
    entries = [
        Entry(
            path=run.path,
            asked_device=name,
            capacity=capacities[name],
            environment=key,
            experiment=_experiment(run),
            encoding=_digest(encoding_of(run.preset)) if _experiment(run) else "",
            progress=run.summary().progress,
        )
        for run, name in zip(runs, asked, strict=True)
    ]
    return entries, environment


def _checked_device(device: str) -> str:
    return build_preset({"runtime.device": device}, "setting for the device").runtime.device


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _experiment(run: Run) -> str:
    """Empty for a lesson or a version, whose preset does not tell how long it takes."""
    if run.record.model or run.record.taught_from:
        return ""
    return _digest(experiment_of(run.preset))


def _forecasts(runs: Iterable[Run]) -> dict[Path, Forecast]:
    forecaster, forecasts = Forecaster(), {}
    for run in filter(_experiment, runs):
        with suppress(InputError):  # the run will say so at its turn
            forecasts[run.path] = forecaster.alone(run.preset)
    return forecasts


def steer(runs: Sequence[Run], request: Request, cause: str = ON_REQUEST) -> None:
    """All in one step, so that stopping a sweep's run never starts its next."""
    with editing_queue() as queue:
        entries = {entry.path: entry for entry in queue.entries}
        for run in runs:
            entry = entries.get(run.path)
            if entry and request == "stop" and not entry.owner:
                queue.drop(entry, cause)
            elif entry and entry.request != "stop":
                entry.request = None if request == "proceed" else request
    for run in runs:  # only after the file is written, which a worker reads once it has its run
        send_request(run.path, request, cause)
    if request == "stop":
        slurm.cancel([run for run in runs if run.path not in entries], cause)


def steer_and_wait(
    runs: Sequence[Run], request: Request, cause: str = ON_REQUEST
) -> list[RunSummary]:
    """Waits up to a minute for the runs that train to obey."""
    steer(runs, request, cause)
    pending, deadline = runs, time.monotonic() + _OBEYING_SECONDS
    while pending := _yet_to_obey(pending, request):
        if time.monotonic() >= deadline:
            break
        time.sleep(_POLL_SECONDS)
    return summaries_of(runs)


def _yet_to_obey(runs: Iterable[Run], request: Request) -> list[Run]:
    revive(queue := read_queue())
    taken = {entry.path for entry in queue.entries if entry.owner}
    active = [run for run in runs if run.path in taken or run.is_live]
    if request == "stop":
        return active
    return [run for run in active if (status_of(run) == "paused") != (request == "pause")]


def wait_for_runs(
    runs: Collection[Run] | None, control: Control, on_poll: Callable[[], None] = lambda: None
) -> None:
    """Until these runs, or all, have ended or left the queue, or `control` stops the wait."""
    paths = {run.path for run in runs or ()}
    while not control.stop_cause:
        revive(queue := read_queue())
        entries = [entry for entry in queue.entries if os.path.exists(entry.path)]
        is_awaited = any(runs is None or entry.path in paths for entry in entries)
        is_awaited = is_awaited or any(run.is_live for run in runs or ())
        if not is_awaited and (entries or not queue.has_dispatcher):
            return
        on_poll()
        time.sleep(_POLL_SECONDS)
