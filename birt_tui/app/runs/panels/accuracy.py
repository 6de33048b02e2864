"""Accuracy: each model's figures, its task-by-task matrix, and where its errors go."""

from collections.abc import Iterator
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Size

from birt_engine import runs
from birt_engine.common import format_percent
from birt_tui.app.runs.panels.heat_map import LABEL_WIDTH, cell_size, heat_map, number
from birt_tui.app.runs.panels.panel import Panel, RunView
from birt_tui.app.themes import HEADING, MUTED, WARNING
from birt_tui.app.widgets.cells import (
    BLANK,
    beside,
    joined,
    left,
    line,
    paragraphs,
    right,
    spread,
    text,
    wrapped,
)
from birt_tui.app.widgets.sheet import Page

_MARGIN = 6


def _no_figures(view: RunView, width: int) -> list[Content]:
    if view.status == "finished":
        return paragraphs("None. It had no images to be scored on.", width, MUTED)
    return paragraphs("None yet. Accuracy is measured after each task.", width, MUTED)


def _notes(view: RunView, width: int) -> Iterator[Content]:
    notes = [text(caveat, WARNING) for caveat in runs.caveats_of(view.preset)]
    together = joined(notes, "   ")
    for note in [together] if notes and together.cell_length <= width else notes:
        yield from wrapped(note, width, indent=2)


def _name(view: RunView, variant: runs.Variant) -> str:
    is_tuned = view.preset.finetunes and variant.model not in view.preset.traits.untuned_models
    stage = ", fine-tuned" if variant.finetuned else ", before tuning" if is_tuned else ""
    return variant.model + stage


def _variants(view: RunView) -> list[runs.Variant]:
    return [
        variant for variant in view.history.evaluations if runs.is_distinct(variant, view.preset)
    ]


def _evaluated(view: RunView, wanted: runs.Variant) -> runs.Variant | None:
    """The nearest variant that has figures: fine-tuning ends later than training."""
    nearest = (wanted, wanted._replace(finetuned=False), *view.history.evaluations)
    return next((variant for variant in nearest if variant in _variants(view)), None)


def _matrix(metrics: runs.Metrics, cell: Size) -> list[Content]:
    matrix = metrics.accuracy_matrix
    overall = [text("all", MUTED), *(text(f"{v:.1f}", "bold") for v in metrics.accuracy_after_task)]
    lines = heat_map(matrix, cell, margin=[right(figure, _MARGIN) for figure in overall])
    lost = [max(row[j] for row in matrix[j:-1]) - matrix[-1][j] for j in range(len(matrix) - 1)]
    if lost:
        lines.append(line(text("lost", MUTED), "".join(number(v, cell.width) for v in lost)))
    return lines


def _errors(evaluation: runs.Evaluated, cell: Size) -> list[Content]:
    """The diagonal holds the errors that stay within the image's own task."""
    shares = [
        [100 * (n - (correct if task == other else 0)) / sum(row) for other, n in enumerate(row)]
        for task, (row, correct) in enumerate(
            zip(evaluation.confusion, evaluation.correct, strict=True)
        )
    ]
    return heat_map(shares, cell, max(20, *map(max, shares)))


def draw_accuracy_card(view: RunView, size: Size) -> list[Content]:
    variant = _evaluated(view, runs.headline_variant(view.preset))
    if not (variant and (metrics := view.history.metrics(variant))):
        return _no_figures(view, size.width)
    tasks = len(metrics.accuracy_matrix)
    figures = {
        f"After task {tasks}": runs.marked_percent(
            metrics.last_accuracy, view.preset, variant.finetuned
        ),
        "Average": format_percent(metrics.average_accuracy),
        "Forgetting": format_percent(metrics.forgetting),
    }
    lines = [spread(text(name, MUTED), text(v, "bold"), size.width) for name, v in figures.items()]
    row = joined((line(text(f"{n} ", MUTED), text(v, "bold")) for n, v in figures.items()), "   ")
    lines = [*([row] if row.cell_length <= size.width else lines), *_notes(view, size.width)]
    room = size.height - len(lines)
    matrix = heat_map(metrics.accuracy_matrix, cell_size(tasks, Size(size.width, room)))
    if len(matrix) <= room and matrix[0].cell_length <= size.width:
        return [*lines, *([BLANK] if len(matrix) < room else []), *matrix]
    by_task = " ".join(f"{value:.0f}" for value in metrics.accuracy_matrix[-1])
    rows = [text("On each task now", MUTED), *wrapped(by_task, size.width)]
    return [*lines, *([BLANK] if len(rows) < room else []), *rows] if len(rows) <= room else lines


class AccuracyPanel(Panel):
    BINDINGS: ClassVar = [
        Binding("m", "model", "Model", tooltip="Show the method's next model"),
        Binding("f", "stage", "Tuned", tooltip="Show the figures before or after fine-tuning"),
    ]
    chosen: runs.Variant | None = None
    _evaluations_drawn = 0

    def compose(self) -> ComposeResult:
        yield Page()

    @property
    def variant(self) -> runs.Variant | None:
        return _evaluated(self.view, self.chosen or runs.headline_variant(self.view.preset))

    def draw(self, is_live_update: bool = False) -> None:
        evaluations = sum(map(len, self.view.history.evaluations.values()))
        if not is_live_update or evaluations != self._evaluations_drawn:
            self._evaluations_drawn = evaluations
            self.query_one(Page).show(self._draw)

    def action_model(self) -> None:
        if variant := self.variant:
            models = list(dict.fromkeys(each.model for each in _variants(self.view)))
            other = models[(models.index(variant.model) + 1) % len(models)]
            self._choose(_evaluated(self.view, runs.Variant(other, variant.finetuned)) or variant)

    def action_stage(self) -> None:
        if variant := self.variant:
            self._choose(variant._replace(finetuned=not variant.finetuned))

    def _choose(self, variant: runs.Variant) -> None:
        if variant in _variants(self.view):
            self.chosen = variant
            self.draw()

    def _draw(self, size: Size) -> list[Content]:
        variant, width = self.variant, size.width
        if not (variant and (metrics := self.view.history.metrics(variant))):
            return _no_figures(self.view, width)
        figures = [*self._figures(variant), *_notes(self.view, width), BLANK]
        tasks = len(metrics.accuracy_matrix)
        is_side_by_side = 2 * (LABEL_WIDTH + _MARGIN + 3 * tasks) + 12 <= width
        room = (width - 3) // 2 if is_side_by_side else width
        cell = cell_size(tasks, Size(room - _MARGIN, size.height - len(figures) - 3))
        matrix = [
            text("Accuracy, %", HEADING),
            *paragraphs("after the row's task, on the column's", room, MUTED),
            *_matrix(metrics, cell),
        ]
        if domains := self.view.domains:  # they share their classes, so no error leaves its task
            named = (line(text(f"{n} ", MUTED), domain) for n, domain in enumerate(domains, 1))
            return [*figures, *matrix, BLANK, *wrapped(joined(named), width)]
        if self.view.run.record.inherited:
            figures[-1:] = [
                *paragraphs("Task 1 is the earlier classes, and 2 the lesson.", width, MUTED),
                BLANK,
            ]
        errors = [
            text("Where errors go, % of images", HEADING),
            *paragraphs("from the row's task, to the column's", room, MUTED),
            *_errors(self.view.history.evaluations[variant][-1], cell),
        ]
        maps = beside(matrix, errors) if is_side_by_side else [*matrix, BLANK, *errors]
        return [*figures, *maps]

    def _figures(self, shown: runs.Variant) -> Iterator[Content]:
        view = self.view
        names = ("Last", "Average", "Forgot", "Transfer", "Task-IL")
        title = line(text("Model", HEADING), text("  ◂ headline", MUTED))
        yield line(left(title, 28), *(right(text(name, MUTED), 9) for name in names))
        for variant in _variants(view):
            if metrics := view.history.metrics(variant):
                others = (
                    metrics.average_accuracy,
                    metrics.forgetting,
                    metrics.backward_transfer,
                    metrics.task_incremental_accuracy,
                )
                last = runs.marked_percent(metrics.last_accuracy, view.preset, variant.finetuned)
                name = _name(view, variant) + (
                    " ◂" if variant == runs.headline_variant(view.preset) else ""
                )
                row = line(
                    text("▌" if variant == shown else " ", "$primary"),
                    left(name, 27),
                    *(right(cell, 9) for cell in (last, *map(format_percent, others))),
                )
                yield row.stylize("bold on $primary 18%") if variant == shown else row
