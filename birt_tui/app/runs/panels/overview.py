"""The first view of a run: four cards, each of which opens to its detail."""

from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.widget import Widget

from birt_tui.app.runs.panels.accuracy import draw_accuracy_card
from birt_tui.app.runs.panels.loss import LossOptions, loss_figure
from birt_tui.app.runs.panels.memory import draw_memory_card
from birt_tui.app.runs.panels.noise import draw_noise_card
from birt_tui.app.runs.panels.panel import Panel
from birt_tui.app.widgets.chart import Chart
from birt_tui.app.widgets.sheet import Sheet

_DRAWINGS = {"accuracy": draw_accuracy_card, "memory": draw_memory_card, "noise": draw_noise_card}


class Card(Vertical, can_focus=True):
    BINDINGS: ClassVar = [
        Binding("enter", "open", "Open", tooltip="Open the card's panel"),
        Binding("left,up", "app.focus_previous", "Previous card", show=False),
        Binding("right,down", "app.focus_next", "Next card", show=False),
    ]

    def __init__(self, panel: str, title: str, content: Widget, subtitle: str = "") -> None:
        super().__init__(content, id=f"{panel}-card", classes="pane")
        self._panel = panel
        self.border_title, self.border_subtitle = title, subtitle

    async def action_open(self) -> None:
        await self.run_action(f"screen.panel('{self._panel}')")

    async def on_click(self) -> None:
        await self.action_open()


class OverviewPanel(Panel):
    _milestones_drawn = 0

    def compose(self) -> ComposeResult:
        with Horizontal(id="upper-cards"):
            yield Card("loss", "Loss per task", Chart())
            yield Card("accuracy", "Accuracy, %", Sheet())
        with Horizontal(id="lower-cards"):
            yield Card("memory", "Memory contents", Sheet())
            yield Card("noise", "Noise firing", Sheet(), "fired/chances · observed · set")

    def draw(self, is_live_update: bool = False) -> None:
        view = self.view
        source = partial(loss_figure, view, LossOptions())
        self.query_one(Chart).show(source, at_once=not is_live_update)
        if not is_live_update:
            legend = "═ fine-tuning" if view.preset.finetunes else ""
            self.query_one("#loss-card").border_subtitle = legend
        # Between milestones only the noise changes.
        milestones = len(view.history.milestones)
        is_new = not is_live_update or milestones != self._milestones_drawn
        self._milestones_drawn = milestones
        for name, drawing in _DRAWINGS.items():
            if is_new or name == "noise":
                self.query_one(f"#{name}-card").query_one(Sheet).show(partial(drawing, view))
