"""Reads what the sweep screen shows. It runs on a thread, and repeats only what has changed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from birt_engine import InputError
from birt_engine.runs import Run, RunFollower
from birt_engine.studies import reports
from birt_tui.app.runs.history.scanner import Entry, scan_entries
from birt_tui.app.widgets.cells import widest

_MEASURES = (
    "last_accuracy",
    "average_accuracy",
    "forgetting",
    "last_accuracy_before_finetune",
    "backward_transfer",
    "task_incremental_accuracy",
)
_LOSS_POINTS = 120  # over all tasks, which is about two to a column


@dataclass(frozen=True)
class Results:
    """The report of the runs, as far as they have finished."""

    report: reports.Report
    measures: list[str]
    table: reports.Table
    widths: list[int]  # of the table's columns
    grid: reports.Grid | None
    best: list[reports.Row | None]  # by each measure
    shared: dict[str, object]  # the settings that all rows have


class SweepReader:
    def __init__(self, sweep: str | None, runs: Iterable[Run]) -> None:
        self.by_seeds: bool | None = True if sweep else None  # None lets the runs decide
        self._sweep, self._paths = sweep, {run.path for run in runs}
        self._entries: dict[Path, Entry] = {}
        self._results: tuple[object, Results | None] = (None, None)
        self._followers: dict[Path, RunFollower] = {}
        self._losses: dict[Path, tuple[object, reports.Points]] = {}

    def read(self) -> tuple[list[Entry], Results | None]:
        """The runs, oldest first, and their results. A sweep may have gained or lost runs."""
        entries = [
            entry
            for entry in scan_entries()[0]
            if entry.run.path in self._paths or (self._sweep and entry.summary.sweep == self._sweep)
        ]
        entries.sort(key=lambda entry: entry.summary.created)
        self._entries = {entry.run.path: entry for entry in entries}
        facts = [
            (e.summary.id, e.summary.status, e.summary.data_fingerprint, e.annotations.label)
            for e in entries
        ]
        if (self.by_seeds, facts) != self._results[0]:
            results = self._tabulate(entries) if entries else None
            self._results = (self.by_seeds, facts), results
        return entries, self._results[1]

    def _tabulate(self, entries: list[Entry]) -> Results:
        selection = reports.Selection([(entry.run, entry.summary) for entry in entries], [])
        is_training = any(e.summary.status in ("queued", "running", "paused") for e in entries)
        report = reports.report_by_settings(selection, is_training=is_training)
        if self.by_seeds is None:  # one row would compare the marked runs with nothing
            self.by_seeds = len(report.rows) > 1
        if not self.by_seeds:
            report = reports.report_by_run(selection)
        measures = list(dict.fromkeys([*_MEASURES, *reports.default_measures(report.summaries)]))
        table = reports.lay_out(report, measures)
        widths = [widest(column) for column in zip(table.headings, *table.cells, strict=True)]
        if sum(len(row.counted) > 1 for row in report.rows) > 1:
            import scipy.special  # noqa: F401, as a key would otherwise wait for it
        best = [reports.best_row(report.rows, key) for key in measures]
        grid, shared = reports.grid_of(report.rows), reports.shared_settings(report.rows)
        return Results(report, measures, table, widths, grid, best, shared)

    def curves(self, rows: Sequence[reports.Row]) -> dict[str, tuple[reports.Band, reports.Band]]:
        """The accuracy and the loss of each of these rows, by its label."""
        curves = {}
        for row in rows:
            entries = self._one_for_each_seed(row)
            accuracy = reports.band_of(reports.accuracy_points(each.summary) for each in entries)
            curves[row.label] = accuracy, reports.band_of(map(self._loss_points, entries))
        return curves

    def _one_for_each_seed(self, row: reports.Row) -> list[Entry]:
        """Runs that are under way count too. Those that failed show only if no other does."""
        under_way = [(r, s) for r, s in row.entries if s.status not in ("failed", "diverged")]
        by_seed: dict[int, Path] = {}
        for run, summary in [*row.counted, *under_way] or row.entries:
            by_seed.setdefault(summary.preset.seed, run.path)
        return [self._entries[path] for path in by_seed.values() if path in self._entries]

    def _loss_points(self, entry: Entry) -> reports.Points:
        path, summary = entry.run.path, entry.summary
        read_at, points = self._losses.get(path, (None, {}))
        if read_at != (summary.status, summary.progress) and summary.tasks:
            follower = self._followers.pop(path, None) or RunFollower(entry.run)
            try:
                follower.poll()
            except InputError:  # it has just been deleted, or its log is damaged
                return points
            in_a_task = max(2, _LOSS_POINTS // len(summary.tasks))
            points = reports.loss_points(summary.preset, follower.history, in_a_task)
            self._losses[path] = (summary.status, summary.progress), points
            if summary.status == "running":
                self._followers[path] = follower
        return points
