"""Sorting runs into a report's rows. Whatever is left out of a mean gets a warning."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from birt_engine.runs.summary import RunSummary
from birt_engine.studies.reports.comparability import comparability_warnings, listed
from birt_engine.studies.reports.differences import deciding_settings
from birt_engine.studies.reports.labels import label_experiments, label_runs
from birt_engine.studies.reports.rows import Report, Row
from birt_engine.studies.reports.selection import Entry, Selection
from birt_engine.studies.reports.sources import plug_in_source, source_warnings


def report_by_settings(selection: Selection) -> Report:
    """One row for each experiment, with the mean over its seeds."""
    groups = _group(selection.entries)
    rows = [_row(entries) for entries in groups]
    warnings = label_experiments(rows)
    warnings += [*comparability_warnings(rows), *source_warnings(rows)]
    for row, entries in zip(rows, groups, strict=True):
        warnings += _repeated_seeds(row, entries)
    warnings += _unfinished(selection.entries)
    return Report(rows, warnings + selection.warnings)


def report_by_run(selection: Selection) -> Report:
    """One row for each run."""
    rows = [_row([entry]) for entry in selection.entries]
    warnings = label_runs(rows)
    warnings += [*comparability_warnings(rows), *source_warnings(rows)]
    warnings += _unfinished(selection.entries)
    return Report(rows, warnings + selection.warnings, by_seeds=False)


def _experiment(summary: RunSummary) -> str:
    """Without data.path, which differs between machines: the fingerprint tells the data."""
    precision = summary.precision or summary.preset.runtime.precision  # `auto` may be either
    settled = {"seed": None, "data.path": None, "runtime.precision": precision}
    if summary.preset.data.order_follows_seed:
        settled["data.class_order_seed"] = None
    return json.dumps(deciding_settings(summary.preset) | settled)


def _data(summary: RunSummary) -> str:
    """Empty until it has been read. The same files can be read into other tasks."""
    tasks = "by seed" if summary.preset.data.order_follows_seed else summary.tasks
    return f"{summary.data_fingerprint} {tasks}" if summary.data_fingerprint else ""


def _group(entries: Sequence[Entry]) -> list[list[Entry]]:
    """A run that lacks its variant, its data or its source joins its settings' first row."""
    variants: dict[str, str] = {}
    sources: dict[str, str] = {}
    fingerprints: dict[tuple[str, str | None], str] = {}
    for _, summary in entries:
        experiment = _experiment(summary)
        if summary.sweep_variant:
            variants.setdefault(experiment, summary.sweep_variant)
        if source := plug_in_source(summary):
            sources.setdefault(experiment, source)
        if summary.data_fingerprint:
            fingerprints.setdefault((experiment, summary.preset.data.path), _data(summary))
    groups: dict[tuple[str | None, ...], list[Entry]] = defaultdict(list)
    for run, summary in entries:
        experiment, path = _experiment(summary), summary.preset.data.path
        variant = summary.sweep_variant or variants.get(experiment)
        data = _data(summary) or fingerprints.get((experiment, path), path)
        source = plug_in_source(summary) or sources.get(experiment)
        groups[experiment, variant, data, source].append((run, summary))
    return list(groups.values())


def _has_results(summary: RunSummary) -> bool:
    """A model's version may finish with no image to be scored on."""
    return summary.status == "finished" and bool(summary.variants)


def _row(entries: Sequence[Entry]) -> Row:
    by_seed: dict[int, Entry] = {}
    for run, summary in entries:
        if _has_results(summary):
            by_seed.setdefault(summary.preset.seed, (run, summary))
    counted = [by_seed[seed] for seed in sorted(by_seed)]
    variant = next((summary.sweep_variant for _, summary in entries if summary.sweep_variant), None)
    unfinished = {summary.status for _, summary in entries if summary.preset.seed not in by_seed}
    return Row((counted or entries)[0][1], variant, counted, unfinished)


def _repeated_seeds(row: Row, entries: Sequence[Entry]) -> Iterator[str]:
    counted = {summary.id for summary in row.summaries}
    repeats = [s for _, s in entries if _has_results(s) and s.id not in counted]
    if repeats:
        runs = listed(f"{summary.id} (seed {summary.preset.seed})" for summary in repeats)
        yield f"Left out of {row.label}, as each seed counts once: {runs}."


def _unfinished(entries: Sequence[Entry]) -> Iterator[str]:
    by_status: dict[str, list[str]] = defaultdict(list)
    for _, summary in entries:
        if summary.status != "finished":
            by_status[f"{summary.status} and not finished"].append(f"{summary.id} ({summary.name})")
        elif not _has_results(summary):
            by_status["not scored"].append(f"{summary.id} ({summary.name})")
    for status, runs in by_status.items():
        yield f"Left out, as {status}: {listed(runs)}."
