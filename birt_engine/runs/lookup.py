"""All the user's runs: listing them, and finding one."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.common.paths import runs_folder
from birt_engine.runs.folder import Run
from birt_engine.runs.model_file import version_folder
from birt_engine.runs.record_file import RECORD_FILE
from birt_engine.runs.summary import RunRecord, RunSummary


class Listing(NamedTuple):
    runs: list[tuple[Run, RunSummary]]  # newest first
    unreadable: list[InputError]


def _run_folders() -> list[Path]:
    return [path for path in runs_folder().glob("[!.]*") if path.is_dir()]


def _readable_runs() -> list[Run]:
    runs = []
    for folder in _run_folders():
        with suppress(InputError):
            runs.append(Run(folder))
    return runs


def scan_runs() -> Listing:
    """One damaged run does not hide the others."""
    listing = Listing([], [])
    for folder in _run_folders():
        try:
            run = Run(folder)
            listing.runs.append((run, run.summary()))
        except InputError as error:
            listing.unreadable.append(error)
    listing.runs.sort(key=lambda entry: entry[1].created, reverse=True)
    return listing


def list_runs() -> list[RunSummary]:
    """The summaries of all readable runs, newest first."""
    return [summary for _, summary in scan_runs().runs]


def newest_runs(count: int) -> list[Run]:
    """By when their folders last changed, so that no others are read."""
    runs = []
    with suppress(OSError):  # one was deleted meanwhile
        for folder in sorted(_run_folders(), key=os.path.getmtime, reverse=True)[:count]:
            with suppress(InputError):
                runs.append(Run(folder))
    return runs


def list_records() -> list[RunRecord]:
    """Quicker than their summaries, and in no order."""
    return [run.record for run in _readable_runs()]


def open_run(reference: str | Path) -> Run:
    """Find a run by its id, a unique prefix of that, its unique name, its folder, or `latest`.

    A model's name stands for its version in use, and `NAME@3` for that version.
    """
    name = str(reference)
    if name == "latest":
        if runs := _readable_runs():
            return max(runs, key=lambda run: run.record.created)
        raise InputError("No runs yet", "Start one with `birt-tui run digits`.")
    if name and os.path.isfile(os.path.join(path := os.path.expanduser(name), RECORD_FILE)):
        return Run(Path(os.path.abspath(path)))
    if not os.path.isfile(runs_folder() / name / RECORD_FILE) and (folder := version_folder(name)):
        return Run(folder)
    by_id, by_name = folders_meant_by(name)
    # A name outranks a prefix only where that prefix would be refused.
    matches = by_name if by_name and len(by_id) > 1 else sorted({*by_id, *by_name})
    if not matches:
        message = "It is not a model's name, or a run's id, name or folder. "
        message += "`birt-tui models list` and `birt-tui runs list` show them."
        raise InputError(f"No run {name}", message)
    if len(matches) > 1:
        ids = ", ".join(sorted(folder.name for folder in matches))
        if by_name:
            raise InputError(f"Several runs go by {name}", f"Give the id of one: {ids}.")
        raise InputError(f"Several runs start with {name}", f"Give more of the id: {ids}.")
    return Run(matches[0])


def open_finished_run(reference: str | Path) -> Run:
    """As `open_run`, but `latest` is the newest run that has finished, if any has."""
    if str(reference) == "latest":
        for run in sorted(_readable_runs(), key=lambda run: run.record.created, reverse=True):
            with suppress(InputError):
                if run.summary().status == "finished":
                    # A version that was held back or left must not answer in its model's place.
                    return Run(model.folder_of()) if (model := run.listing_model()) else run
    return open_run(reference)


def folders_meant_by(words: str) -> tuple[list[Path], list[Path]]:
    """Those of the runs whose id starts so, and of those that have this name.

    A version is found through its model alone, so that none answers for a model that is gone.
    """
    by_id = [folder for folder in _run_folders() if words and folder.name.startswith(words)]
    if not words or words in (folder.name for folder in by_id):
        return [folder for folder in by_id if folder.name == words], []
    runs = _readable_runs()
    by_id = by_id or [run.path for run in runs if run.id.startswith(words)]  # a renamed folder
    return by_id, [run.path for run in runs if run.record.name == words and not run.record.model]


RunReference = Run | str | Path


def as_run(run: RunReference) -> Run:
    return run if isinstance(run, Run) else open_run(run)


def as_finished_run(run: RunReference) -> Run:
    return run if isinstance(run, Run) else open_finished_run(run)
