"""The Noise panel: how often each noise was applied, against its configured probability."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, groupby, pairwise
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Size

from birt_engine.runs import Firings
from birt_tui.app.runs.panels.panel import STEP_TASK, Panel, RunView, step_task
from birt_tui.app.themes import FAINT, HEADING, MUTED, series_colour
from birt_tui.app.widgets.cells import BLANK, Piece, left, line, paragraphs, right, text, wrapped
from birt_tui.app.widgets.sheet import Page

_NAME = 15
_LEVELS = "▁▂▃▄▅▆▇"
_LISTED_STEPS = 200


def _firings(view: RunView, gate: str, task: int | None) -> dict[int, Firings]:
    return {t: firings for t, firings in view.history.firings[gate].items() if task in (None, t)}


def _totals(view: RunView, gate: str, task: int | None) -> tuple[int, int]:
    by_task = _firings(view, gate, task).values()
    return sum(len(firings.steps) for firings in by_task), sum(f.chances for f in by_task)


def _rate(share: float) -> str:
    return f"{100 * share:.{2 if share < 0.00995 and share else 1 if share < 0.9995 else 0}f}%"


def _observed(fired: int, chances: int) -> str:
    return _rate(fired / chances) if chances else "–"


def _timeline(by_task: dict[int, Firings], width: int) -> Content:
    """Each cell is a stretch of steps, and its height their firings against the busiest's."""
    starts = list(accumulate((firings.chances for firings in by_task.values()), initial=0))
    if not starts[-1] or width < 1:
        return text("·" * width, FAINT)
    tasks, cells = list(by_task.items()), []
    for low, high in pairwise(starts[-1] * n // width for n in range(width + 1)):
        high = max(high, low + 1)
        first = bisect_left(starts, low + 1) - 1
        fired = sum(
            bisect_left(tasks[n][1].steps, high - starts[n])
            - bisect_left(tasks[n][1].steps, low - starts[n])
            for n in range(first, bisect_left(starts, high))
        )
        cells.append((fired / (high - low), series_colour(tasks[first][0]) if fired else FAINT))
    busiest = max(share for share, _ in cells)
    return line(
        *(
            text("".join(_LEVELS[int(6 * s / busiest)] if s else "·" for s, _ in run), style)
            for style, run in groupby(cells, key=lambda cell: cell[1])
        )
    )


def _absence(view: RunView) -> str | None:
    if not view.preset.traits.gates:
        return f"{view.preset.traits.title} has no noise."
    if len(view.tasks) == 1:
        return "Noise needs replay, and a run of one task has none."
    return None


def draw_noise_card(view: RunView, size: Size) -> list[Content]:
    if absence := _absence(view):
        return paragraphs(absence, size.width, MUTED)
    lines = []
    gates = view.preset.traits.gates
    count_width = 2 * len(str(max(_totals(view, gate, None)[1] for gate in gates))) + 1
    for gate, probability in gates.items():
        fired, chances = _totals(view, gate, None)
        row = line(left(gate, _NAME), right(f"{fired}/{chances}", count_width))
        rates = [
            right(text(_observed(fired, chances), "bold"), 7),
            right(text(_rate(probability) if probability else "off", MUTED), 7),
        ]
        row = line(row, *rates[: (size.width - row.cell_length) // 7])
        if size.height >= 2 * len(gates):
            lines += [row, _timeline(_firings(view, gate, None), size.width)]
            lines += [BLANK] if size.height >= 3 * len(gates) - 1 else []
        else:
            lines.append(row)
    return lines


class NoisePanel(Panel):
    BINDINGS: ClassVar = [
        Binding("left", "step(-1)", "Previous task", False, priority=True, tooltip=STEP_TASK),
        Binding("right", "step(1)", "Task", key_display="←→", priority=True, tooltip=STEP_TASK),
    ]
    chosen: int | None = None

    def compose(self) -> ComposeResult:
        yield Page()

    def draw(self, is_live_update: bool = False) -> None:
        if (self.chosen or 0) >= len(self.view.tasks):
            self.chosen = None
        self.query_one(Page).show(self._draw)

    def action_step(self, step: int) -> None:
        self.chosen = step_task(self.chosen, step, len(self.view.tasks))
        self.draw()

    def _draw(self, size: Size) -> list[Content]:
        if absence := _absence(self.view):
            return paragraphs(absence, size.width, MUTED)
        if not any(_totals(self.view, g, self.chosen)[1] for g in self.view.preset.traits.gates):
            hint = "Noise fires only in the steps that replay, which begin with task 2."
            return [*self._rates(), BLANK, *paragraphs(hint, size.width, MUTED)]
        details = self._by_task(size.width) if self.chosen is None else self._steps(size.width)
        return [*self._rates(), BLANK, *self._timelines(size.width - _NAME), BLANK, *details]

    def _rates(self) -> Iterator[Content]:
        scope = "All tasks" if self.chosen is None else f"Task {self.chosen + 1}"
        names = ("Fired", "Chances", "Observed", "Configured", "Expected")
        yield line(left(text(scope, HEADING), _NAME), *(right(text(n, MUTED), 12) for n in names))
        for gate, probability in self.view.preset.traits.gates.items():
            fired, chances = _totals(self.view, gate, self.chosen)
            cells: list[Piece] = [
                f"{fired:,}",
                f"{chances:,}",
                text(_observed(fired, chances), "bold"),
                _rate(probability) if probability else "off",
                f"{probability * chances:,.1f}",
            ]
            yield line(left(gate, _NAME), *(right(cell, 12) for cell in cells))

    def _timelines(self, width: int) -> Iterator[Content]:
        gates = {
            gate: _firings(self.view, gate, self.chosen) for gate in self.view.preset.traits.gates
        }
        by_task = next(iter(gates.values()))
        steps, done, axis = sum(firings.chances for firings in by_task.values()), 0, BLANK
        for task, firings in by_task.items():
            column, label = -(-done * width // steps), f"T{task + 1} "
            if axis.cell_length <= column <= width - len(label) + 1:
                gap = " " * (column - axis.cell_length)
                axis = line(axis, gap, text(label, series_colour(task)))
            done += firings.chances
        yield line(left(text("When", HEADING), _NAME), axis.rstrip())
        for gate, firings_by_task in gates.items():
            yield line(left(gate, _NAME), _timeline(firings_by_task, width))

    def _by_task(self, width: int) -> Iterator[Content]:
        gates = {gate: _firings(self.view, gate, None) for gate in self.view.preset.traits.gates}
        widths = {
            gate: max(len(gate) + 1, min(18, (width - _NAME) // len(gates) - 1)) for gate in gates
        }
        if sum(widths.values()) > width - 13:
            widths = {gate: max(len(gate) + 1, 11) for gate in gates}
        heading = (right(text(gate, MUTED), room) for gate, room in widths.items())
        yield line(text("Task", HEADING), right(text("chances", MUTED), 8), *heading)
        for task, firings in next(iter(gates.values())).items():
            cells = []
            for gate, room in widths.items():
                fired, chances = _totals(self.view, gate, task)
                rate = text(f" {_observed(fired, chances):>5}", MUTED)
                cells.append(right(line(str(fired), rate), room))
            number = left(text(f"T{task + 1}", series_colour(task)), 4)
            yield line(number, right(f"{firings.chances:,}", 8), *cells)

    def _steps(self, width: int) -> Iterator[Content]:
        yield text("At which steps", HEADING)
        for gate in self.view.preset.traits.gates:
            steps = [s for f in _firings(self.view, gate, self.chosen).values() for s in f.steps]
            listed = " ".join(str(step + 1) for step in steps[:_LISTED_STEPS]) or "never"
            if len(steps) > _LISTED_STEPS:
                listed += f" and {len(steps) - _LISTED_STEPS:,} more"
            for index, row in enumerate(wrapped(text(listed, MUTED), width - _NAME)):
                yield line(left("" if index else gate, _NAME), row)
