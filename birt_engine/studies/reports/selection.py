"""From what a user names (sweeps, runs, copied folders) to the runs of a report."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.common.paths import runs_folder
from birt_engine.runs.folder import Run
from birt_engine.runs.lookup import folders_meant_by, open_run, scan_runs
from birt_engine.runs.record_file import RECORD_FILE
from birt_engine.runs.summary import RunSummary

Entry = tuple[Run, RunSummary]


class Selection(NamedTuple):
    entries: list[Entry]
    warnings: list[str]


def select(references: Iterable[str]) -> Selection:
    """In the order named, and oldest first within each. A run and its copy count once."""
    listing, warnings = scan_runs(), []
    sweeps: dict[str, list[Entry]] = {}
    for run, summary in reversed(listing.runs):
        if summary.sweep:
            sweeps.setdefault(summary.sweep, []).append((run, summary))
    chosen: dict[str, Entry] = {}
    for reference in references:
        if sweep := _find_sweep(reference, list(sweeps)):
            entries, unreadable = sweeps[sweep], listing.unreadable
        elif folders := _runs_within(reference):
            entries, unreadable = _open_all(folders)
        else:
            entries, unreadable = [_open_one(reference, list(sweeps))], []
        warnings += [f"Left out, as it cannot be read: {error}" for error in unreadable]
        for run, summary in entries:
            if run.id not in chosen or chosen[run.id][1].status != "finished":
                chosen[run.id] = run, summary
    if not chosen:
        raise InputError("No readable run", "\n".join(warnings))
    return Selection(list(chosen.values()), list(dict.fromkeys(warnings)))


def _find_sweep(reference: str, names: list[str]) -> str | None:
    """By its name, or by a prefix that stands for nothing else."""
    if reference in names:
        return reference
    if reference in ("", "latest") or _is_run(Path(reference)) or _runs_within(reference):
        return None
    matches = [name for name in names if name.startswith(reference)]
    ids = [path.name for path in runs_folder().glob("[!.]*") if path.name.startswith(reference)]
    if not matches or reference in ids:
        return None
    if len(matches + ids) > 1:
        message = f"Give more of the name: {', '.join(sorted(matches + ids))}."
        raise InputError(f"Several sweeps or runs start with {reference}", message)
    return matches[0]


def _is_run(folder: Path) -> bool:
    try:
        return (folder / RECORD_FILE).is_file()
    except OSError:  # too long for a path, or not ours to read
        return False


def _runs_within(reference: str) -> list[Path]:
    """In a folder of runs, or in a whole BIRT_TUI_HOME."""
    try:
        inner = [*Path(reference).glob("[!.]*"), *Path(reference).glob("runs/[!.]*")]
    except OSError:
        return []
    return [path for path in inner if reference and _is_run(path)]


def _open_all(folders: list[Path]) -> tuple[list[Entry], list[InputError]]:
    entries, unreadable = [], []
    for folder in folders:
        try:
            run = Run(folder)
            entries.append((run, run.summary()))
        except InputError as error:
            unreadable.append(error)
    return sorted(entries, key=lambda entry: entry[1].created), unreadable


def _open_one(reference: str, sweeps: list[str]) -> Entry:
    if not (any(folders_meant_by(reference)) or reference == "latest" or _is_run(Path(reference))):
        nearest = get_close_matches(reference, sweeps, n=5, cutoff=0)
        hint = f"Sweeps: {', '.join(nearest)}." if nearest else "There are no sweeps yet."
        message = f"It is not a sweep's name, a run's id or name, or a folder of runs. {hint}"
        raise InputError(f"No sweep or run {reference}", message)
    run = open_run(reference)
    return run, run.summary()
