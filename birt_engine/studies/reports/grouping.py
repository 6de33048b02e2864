"""Sorts runs into a report's rows, and warns of what is left out or should not be compared."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from birt_engine.common.text import format_percent
from birt_engine.config.presets.fields import deciding_settings
from birt_engine.runs.caveats import caveats_of, mismatches
from birt_engine.runs.summary import RunSummary
from birt_engine.studies.reports.labels import label_experiments, label_runs, plug_in_source, rename
from birt_engine.studies.reports.rows import Report, Row, listed
from birt_engine.studies.reports.selection import Entry, Selection


def report_by_settings(
    selection: Selection, labels: Sequence[str] = (), is_training: bool = False
) -> Report:
    """One row for each experiment, with the mean over its seeds. `labels` are ROW=TEXT.

    While the runs are still being trained, those that are yet to finish need no warning.
    """
    rows = [_row(entries) for entries in _group(selection.entries)]
    warnings = label_experiments(rows)
    rename(rows, labels)
    warnings += _comparability_warnings(rows)
    if not is_training:
        warnings += _runs_left_out(rows)
    return Report(rows, warnings + selection.warnings)


def report_by_run(selection: Selection, labels: Sequence[str] = ()) -> Report:
    """One row for each run."""
    rows = [_row([entry]) for entry in selection.entries]
    warnings = label_runs(rows)
    rename(rows, labels)
    warnings += [*_comparability_warnings(rows), *_runs_left_out(rows)]
    return Report(rows, warnings + selection.warnings, by_seeds=False)


def _settings(summary: RunSummary) -> str:
    """Without data.path, which differs between machines: the fingerprint tells the data."""
    ignored = {"seed": None, "data.path": None, "runtime.precision": None}
    if summary.preset.data.order_follows_seed:
        ignored["data.class_order_seed"] = None
    return json.dumps(deciding_settings(summary.preset) | ignored)


def _data(summary: RunSummary) -> str:
    """Empty until the data has been read. The same files can be split into other tasks."""
    tasks = "by seed" if summary.preset.data.order_follows_seed else summary.tasks
    return f"{summary.data_fingerprint} {tasks}" if summary.data_fingerprint else ""


def _group(entries: Sequence[Entry]) -> list[list[Entry]]:
    """A run that has not recorded some fact yet takes it from the first run with its settings."""
    settings = [_settings(summary) for _, summary in entries]
    first: dict[tuple[str | None, ...], str] = {}

    def facts(summary: RunSummary, own: str) -> Iterator[str | None]:
        path, precision = summary.preset.data.path, summary.preset.runtime.precision
        for place, recorded, otherwise in (
            (("variant", own), summary.sweep_variant, None),
            (("data", own, path), _data(summary), path),
            (("code", own), plug_in_source(summary), None),
            (("precision", own, precision), summary.precision, precision),  # `auto` may be either
        ):
            if recorded:
                first.setdefault(place, recorded)
            yield recorded or first.get(place, otherwise)

    for (_, summary), own in zip(entries, settings, strict=True):
        list(facts(summary, own))  # so that a run can take a fact from a later one too
    groups: dict[tuple[str | None, ...], list[Entry]] = defaultdict(list)
    for (run, summary), own in zip(entries, settings, strict=True):
        groups[(own, *facts(summary, own))].append((run, summary))
    return list(groups.values())


def _has_results(summary: RunSummary) -> bool:
    """A model's version may finish with no image to be scored on."""
    return summary.status == "finished" and bool(summary.variants)


def _row(entries: list[Entry]) -> Row:
    by_seed: dict[int, Entry] = {}
    for run, summary in entries:
        if _has_results(summary):
            by_seed.setdefault(summary.preset.seed, (run, summary))
    return Row(entries, [by_seed[seed] for seed in sorted(by_seed)])


def _comparability_warnings(rows: Sequence[Row]) -> Iterator[str]:
    rows = [row for row in rows if row.counted]
    for mismatch, sides in mismatches([row.example for row in rows]):
        groups = (f"({listed(rows[place].title for place in side)})" for side in sides)
        yield f"{mismatch}: {' against '.join(groups)}."
    concerned: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        caveats = [c.sentence for c in caveats_of(row.example.preset) if c.is_warning]
        for warning in dict.fromkeys([*caveats, *(w for s in row.summaries for w in s.warnings)]):
            concerned[warning].append(row.title)
    for warning, titles in concerned.items():
        yield f"In {listed(titles)}: {warning}"
    for row in rows:
        if row.example.taught_from:
            links = (
                f"{link.id} ({link.classes} classes) {format_percent(link.last_accuracy)}"
                for link in row.example.chain
            )
            yield f"{row.title} is a lesson. Last accuracy by run: {', then '.join(links)}."
    yield from _source_warnings(rows)


def _source_warnings(rows: Sequence[Row]) -> Iterator[str]:
    titles: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    plug_ins = {s.preset.method for row in rows for s in row.summaries if plug_in_source(s)}
    for row in rows:
        for summary in row.summaries:
            method = summary.preset.method
            if summary.method_source or method in plug_ins:
                titles[method][str(summary.method_source or "unrecorded")][row.title] = None
    for method, by_source in titles.items():
        if len(by_source) > 1:
            places = (f"{source} in ({listed(each)})" for source, each in by_source.items())
            yield f"The code of {method} differs between runs: {', '.join(places)}."


def _runs_left_out(rows: Sequence[Row]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        counted = {summary.id for summary in row.summaries}
        for summary in (summary for _, summary in row.entries if summary.id not in counted):
            if summary.status != "finished":
                reason = f"{summary.status} and not finished"
            else:
                reason = "each seed counts once" if _has_results(summary) else "not scored"
            by_reason[reason].append(f"{summary.id} ({summary.name})")
    for reason, runs in by_reason.items():
        yield f"Left out, as {reason}: {listed(runs)}."
    seeds = {tuple(row.seeds) for row in rows if row.counted}
    if len(seeds) > 1 and max(map(len, seeds)) > 1:
        yield "The rows do not all have the same seeds."
