"""Loss per task."""

from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Size

from birt_engine.runs import Curve, FitPhase
from birt_tui.app.runs.panels.panel import STEP_TASK, Panel, RunView, step_task
from birt_tui.app.themes import HEADING, MUTED, series_colour
from birt_tui.app.widgets.cells import joined, left, line, spread, text
from birt_tui.app.widgets.chart import Chart, Figure, Series, round_ticks, task_labels, thin
from birt_tui.app.widgets.sheet import Sheet

_TUNING_COLOUR = "#8b98ad"
_RECENT_STEPS = 10


@dataclass(frozen=True)
class LossOptions:
    task: int | None = None
    terms_apart: bool = False
    logarithmic: bool = False


def _curves(view: RunView, task: int | None) -> dict[tuple[int, FitPhase], Curve]:
    return {key: curve for key, curve in view.history.curves.items() if task in (None, key[0])}


def _terms(view: RunView) -> list[str]:
    curves = sorted(view.history.curves.items(), key=lambda item: item[0][1] != "training")
    named = (term for _, curve in curves for term in curve.losses)
    return [term for term in dict.fromkeys(named) if term != "total"]


def loss_figure(view: RunView, options: LossOptions, columns: int) -> Figure:
    """The curves follow one another along the steps."""
    curves, terms = _curves(view, options.task), _terms(view)
    steps = max(1, sum(map(len, curves.values())))
    figure = Figure(x_limits=(0, steps), logarithmic=options.logarithmic)
    spans: dict[int, tuple[int, int]] = {}
    start = 0
    for (task, phase), curve in curves.items():
        stop, is_tuning = start + len(curve), phase == "fine-tuning"
        colours = {"total": _TUNING_COLOUR if is_tuning else series_colour(task)}
        if options.terms_apart:
            colours = {t: series_colour(n) for n, t in enumerate(terms) if t in curve.losses}
        points = max(2, round(columns * len(curve) / steps))
        for term, colour in colours.items():
            xs, ys = thin(curve.losses[term], points, start, len(curve))
            figure.series.append(Series(xs, ys, colour))
        if is_tuning:
            figure.marked.append((start, stop))
        spans[task] = spans.get(task, (start, stop))[0], stop
        start = stop
    if options.task is None:
        figure.x_labels = task_labels([fmean(span) for span in spans.values()], columns)
    else:
        ticks = [t for t in round_ticks(0, steps, columns // 10) if t == int(t) < 0.97 * steps]
        figure.x_labels = {tick: f"{tick:,.0f}" for tick in ticks}
    return figure


def recent_losses(view: RunView, task: int | None = None) -> dict[str, float]:
    """Of the last training steps, since fine-tuning has a loss of another kind."""
    trained = [curve for key, curve in _curves(view, task).items() if key[1] == "training"]
    return {t: fmean(v[-_RECENT_STEPS:]) for t, v in trained[-1].losses.items()} if trained else {}


class LossPanel(Panel, can_focus=True):
    BINDINGS: ClassVar = [
        Binding("left", "step(-1)", "Previous task", show=False, tooltip=STEP_TASK),
        Binding("right", "step(1)", "Task", key_display="←→", tooltip=STEP_TASK),
        Binding("t", "terms", "Terms", tooltip="Show the loss's terms apart, or its total"),
        Binding("l", "scale", "Scale", tooltip="Use a log or a linear scale"),
    ]
    options = LossOptions()

    def compose(self) -> ComposeResult:
        yield Sheet(id="loss-heading", classes="line")
        yield Chart()
        yield Sheet(id="loss-legend", classes="line")

    def draw(self, is_live_update: bool = False) -> None:
        if (self.options.task or 0) >= len(self.view.tasks):
            self.options = replace(self.options, task=None)
        source = partial(loss_figure, self.view, self.options)
        self.query_one(Chart).show(source, at_once=not is_live_update)
        self.query_one("#loss-heading", Sheet).show(self._heading)
        self.query_one("#loss-legend", Sheet).show(self._legend)

    def _heading(self, size: Size) -> list[Content]:
        task, options = self.options.task, self.options
        title = text("Loss per task" if task is None else f"Loss in task {task + 1}", HEADING)
        classes = "" if task is None else text(self.view.about(task), MUTED)
        state = [
            "by task" if task is None else "by step",
            "terms" if options.terms_apart else "total",
            "log" if options.logarithmic else "linear",
        ]
        return [spread(line(title, "  ", classes), text(" · ".join(state), MUTED), size.width)]

    def _legend(self, size: Size) -> list[Content]:
        if not (recent := recent_losses(self.view, self.options.task)):
            return [text("No steps yet. The curve begins with the task's training.", MUTED)]
        entries = []
        for index, term in enumerate(_terms(self.view)):
            if self.options.terms_apart:
                value = f" {recent[term]:.3g}" if term in recent else ""
                entries.append(line(text("━ ", series_colour(index)), term + value))
            elif term in recent:
                entries.append(text(f"{term} {recent[term]:.3g}", MUTED))
        if not self.options.terms_apart:
            entries.insert(0, text(f"total {recent['total']:.3g}"))
        tuning = text("═ fine-tuning" if self.view.preset.finetunes else "", _TUNING_COLOUR)
        return [left(joined([*entries, tuning], "  "), size.width)]

    def _set(self, options: LossOptions) -> None:
        self.options = options
        self.draw()

    def action_step(self, step: int) -> None:
        task = step_task(self.options.task, step, len(self.view.tasks))
        self._set(replace(self.options, task=task))

    def action_terms(self) -> None:
        self._set(replace(self.options, terms_apart=not self.options.terms_apart))

    def action_scale(self) -> None:
        self._set(replace(self.options, logarithmic=not self.options.logarithmic))
