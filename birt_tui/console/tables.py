"""Runs as terminal tables."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from rich import box
from rich.console import RenderableType
from rich.table import Table

from birt_engine import RunSummary
from birt_engine.common import format_bytes, format_duration, format_percent, some
from birt_engine.runs import Variant, caveats_of, headline_variant, is_distinct
from birt_tui import descriptions
from birt_tui.console.output import plain

_MATRIX_COLUMNS = 10  # so that a matrix of many tasks fits 80 columns, in pieces


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    title: str = "",
    text_columns: int = 1,
) -> Table:
    """The first `text_columns` are set left, and the others, being numbers, right."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    if title:
        result.title, result.title_justify = plain(title, "bold"), "left"
        result.min_width = len(title)
    for index, heading in enumerate(headings):
        justify_left = index < text_columns
        result.add_column(
            plain(heading), justify="left" if justify_left else "right", overflow="fold"
        )
    for row in rows:
        result.add_row(*map(plain, row))
    return result


def facts(rows: Iterable[tuple[str, object]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold")
    grid.add_column(overflow="fold")
    for label, value in rows:
        grid.add_row(plain(label), plain(value))
    return grid


def summary_report(
    summary: RunSummary, reference: str | None = None, in_detail: bool = False
) -> Iterator[RenderableType]:
    """`reference` finds the run, where its id does not. A model's version is told briefly."""
    if summary.model and not in_detail:
        yield facts([*descriptions.version_facts(summary), *_notices(summary, reference)])
        yield from _lesson_tables(summary)
        return
    yield facts([*_overview(summary), *_notices(summary, reference)])
    if summary.last_accuracy is not None:
        yield _metrics_table(summary)
    yield from _matrix_tables(summary)
    if summary.buffer:
        yield _memory_table(summary)
    if any(count.chances for count in summary.noise.values()):
        yield _noise_table(summary)
    yield from _lesson_tables(summary)


def _overview(summary: RunSummary) -> Iterator[tuple[str, str]]:
    preset = summary.preset
    yield "Run", f"{summary.id}  {summary.name}"
    yield "Status", " ".join(filter(None, [summary.status + ".", summary.cause]))
    yield "Method", f"{preset.method} on {preset.data.dataset}, seed {preset.seed}"
    if (code := summary.method_source) and not code.is_built_in:
        yield "Plug-in", f"{code.package} {code.version or ''}".strip() + f", code {code}"
    if origin := summary.pretrained:
        yield "Pretrained", f"{origin.name}, SHA-256 {origin.sha256[:16]}…"
        if second := origin.second:
            yield "Second encoder", f"{second.name}, SHA-256 {second.sha256[:16]}…"
    if summary.model:
        yield from list(descriptions.version_facts(summary))[:2]
    if summary.taught_from:
        yield "Taught from", summary.taught_from
    if summary.images_per_second:
        pace = f"{summary.images_per_second:,.0f} images/s on {summary.hardware}"
        yield "Time", f"{format_duration(summary.total_seconds)}, {pace}"
    if summary.last_accuracy is not None:
        is_folded = summary.scored_on == "cross-validation"
        source = "by cross-validation" if is_folded else f"on the {summary.evaluated_on} images"
        yield "Last accuracy", f"{summary.last_accuracy:.2f}% {source}"
        balanced = summary.balanced_accuracy
        if balanced and abs(balanced - summary.last_accuracy) > 0.005:
            yield "Balanced", f"{balanced:.2f}%, the mean over classes"
    if (anytime := summary.anytime_accuracy) is not None:
        steps = preset.evaluation.every_steps
        yield "Anytime", f"{anytime:.2f}%, the mean of the accuracy after every {steps} steps"
    if summary.metrics:
        yield "Logged", ", ".join(f"{name} {value:.4g}" for name, value in summary.metrics.items())
    if summary.state_bytes:
        yield "Memory", f"{format_bytes(summary.state_bytes)}, not counting network weights"
    if summary.held_out_bytes:
        yield "Test rows", f"{format_bytes(summary.held_out_bytes)}, for lessons to be scored on"


def _notices(summary: RunSummary, reference: str | None) -> Iterator[tuple[str, str]]:
    for caveat in caveats_of(summary.preset):
        if caveat.is_warning:
            yield "Note", caveat.sentence
    for warning in summary.warnings:
        yield "Warning", warning
    if summary.status in descriptions.RESUMABLE:
        yield "Next", f"birt-tui resume {shlex.quote(reference or summary.id)}"


def _metrics_table(summary: RunSummary) -> Table:
    headline = headline_variant(summary.preset).key
    rows = [
        [
            key.replace("_finetuned", ", after fine-tuning") + (" ◂" if key == headline else ""),
            format_percent(metrics.last_accuracy),
            format_percent(metrics.average_accuracy),
            format_percent(metrics.forgetting),
            format_percent(metrics.backward_transfer),
            format_percent(None if summary.domains else metrics.task_incremental_accuracy),
        ]
        for key, metrics in summary.variants.items()
        if is_distinct(Variant.of_key(key), summary.preset)
    ]
    headings = ["Model (◂ headline)", "Last", "Average", "Forgetting", "Transfer", "Task-IL"]
    return table(headings, rows)


def _matrix_tables(summary: RunSummary) -> Iterator[Table]:
    matrix = summary.accuracy_matrix
    for start in range(0, len(matrix), _MATRIX_COLUMNS):
        tasks = range(start, min(start + _MATRIX_COLUMNS, len(matrix)))
        rows = [
            [f"after {len(row)}", *(f"{value:.1f}" for value in row[start : tasks.stop])]
            for row in matrix[start:]
        ]
        names = [summary.domains[task] if summary.domains else str(task + 1) for task in tasks]
        yield table(["", *names], rows, "Accuracy on each task (%)")


def _memory_table(summary: RunSummary) -> Table:
    tasks = list(enumerate(summary.tasks, 1))
    first_task = {name: number for number, names in reversed(tasks) for name in names}
    groups = groupby(summary.buffer, key=lambda name: (first_task.get(name), summary.buffer[name]))
    rows = [
        ["all" if summary.domains else task or "earlier", count, ", ".join(names)]
        for (task, count), names in groups
    ]
    memory = summary.preset.memory
    of_size = "" if memory.bytes else f" of {memory.size}"
    of_bytes = f" of {format_bytes(memory.bytes)}" if memory.bytes else ""
    title = (
        f"Rows in the memory: {sum(summary.buffer.values())}{of_size}, "
        f"{format_bytes(summary.buffer_bytes)}{of_bytes} "
        f"({format_bytes(summary.buffer_image_bytes)} as images)"
    )
    return table(["Task", "Each", "Classes"], rows, title, text_columns=3)


def _noise_table(summary: RunSummary) -> Table:
    configured = summary.preset.traits.gates
    rows = [
        [gate, n.fired, n.chances, f"{n.fired / n.chances:.2%}", f"{configured[gate]:.2%}"]
        for gate, n in summary.noise.items()
        if n.chances
    ]
    return table(["Noise", "Fired", "Chances", "Observed", "Configured"], rows)


def _lesson_tables(summary: RunSummary) -> Iterator[RenderableType]:
    if cost := summary.lesson:
        if taught := descriptions.lesson_classes(cost):
            yield facts((label, some(names)) for label, names in taught)
        for title, changes in descriptions.lesson_tables(cost).items():
            rows = [[label, *map(format_percent, pair)] for label, pair in changes.items()]
            yield table(["", "Before", "After"], rows, title)
    if summary.inherited:
        rows = [[link.id, link.name, *descriptions.chain_figures(link)] for link in summary.chain]
        headings = ["Run", "Name", *descriptions.CHAIN_COLUMNS]
        yield table(headings, rows, descriptions.CHAIN_TITLE, text_columns=2)
