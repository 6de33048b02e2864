"""The first screen, a menu of places to start. It loads little, so that it shows at once."""

from typing import ClassVar, NamedTuple

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.content import Content
from textual.geometry import Size

import birt_engine
from birt_tui.app.base_screen import MainScreen
from birt_tui.app.themes import HEADING, MUTED
from birt_tui.app.widgets.cells import line, paragraphs, text
from birt_tui.app.widgets.row_list import RowList
from birt_tui.app.widgets.sheet import Sheet


class StartOption(NamedTuple):
    group: str  # on the first of each
    key: str
    action: str
    title: str
    about: str


_OPTIONS = [
    StartOption(
        "Your photos",
        "o",
        "learn",
        "Learn my own photos",
        "Pick a folder with a folder of photos for each class. You see what it holds, and get a "
        "named model with its accuracy. Nothing needs to be set.",
    ),
    StartOption(
        "",
        "m",
        "app.switch_mode('models')",
        "Use and correct my models",
        "Try a model, teach it more photos, mend its labels and classes, go back to an earlier "
        "version, or pack it for a colleague.",
    ),
    StartOption(
        "Research",
        "d",
        "demo",
        "Watch the digits demo",
        "BiRT learns handwritten digits in five tasks, one after the other. It takes under a "
        "minute on any CPU, and downloads nothing.",
    ),
    StartOption(
        "",
        "p",
        "app.switch_mode('presets')",
        "Choose and edit a preset",
        "The CIFAR benchmarks, the baselines, and the photos preset for continual learning on "
        "your own images. Start one run, or a sweep over values and seeds.",
    ),
    StartOption(
        "",
        "h",
        "app.switch_mode('history')",
        "Look at earlier runs",
        "Open, resume, tag and compare runs, use their models, and read the tables of sweeps.",
    ),
]


class StartList(RowList[StartOption]):
    CLICKS_TO_CHOOSE = 1

    def draw_row(self, row: StartOption, width: int) -> Content:
        return line(text(f" {row.group:<14}", MUTED), text(f"{row.key}  ", HEADING), row.title)


class HomeScreen(MainScreen):
    AUTO_FOCUS = "StartList"
    BINDINGS: ClassVar = [
        Binding(each.key, each.action, each.title, show=False, tooltip="Begin there")
        for each in _OPTIONS
    ]

    def __init__(self) -> None:
        super().__init__()
        self._options, self._about = StartList(), Sheet()

    def compose_body(self) -> ComposeResult:
        welcome = Vertical(self._options, self._about, id="welcome", classes="pane")
        welcome.border_title = "Image classifiers that keep learning"
        welcome.border_subtitle = "↑ ↓ enter"
        yield Container(welcome, id="home")

    def on_mount(self) -> None:
        self._options.set_rows(_OPTIONS)
        self._about.show(self._draw_about)

    def _draw_about(self, size: Size) -> list[Content]:
        return paragraphs(_OPTIONS[self._options.cursor].about, size.width, MUTED)

    @on(RowList.Moved)
    def _explain(self) -> None:
        self._about.redraw()

    @on(RowList.Chosen)
    async def _go(self) -> None:
        await self.run_action(_OPTIONS[self._options.cursor].action)

    def action_learn(self) -> None:
        from birt_tui.app.models.teaching.learn import LearnScreen

        self.app.push_screen(LearnScreen())

    def action_demo(self) -> None:
        self.app.start(birt_engine.load_preset("digits"))
