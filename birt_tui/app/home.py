"""The first screen: places to start, and news of the runs. It loads little, to show at once."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.content import Content
from textual.geometry import Size

import birt_engine
from birt_engine.common import format_duration
from birt_engine.studies import queue
from birt_tui.app.background import in_background
from birt_tui.app.base_screen import MainScreen
from birt_tui.app.themes import HEADING, MUTED
from birt_tui.app.widgets.cells import joined, left, line, paragraphs, spread, status_badge, text
from birt_tui.app.widgets.row_list import RowList
from birt_tui.app.widgets.sheet import Sheet

if TYPE_CHECKING:
    from birt_engine import RunSummary


class StartOption(NamedTuple):
    group: str  # on the first of each
    key: str
    action: str
    title: str
    about: str


_OPTIONS = [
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
]


class StartList(RowList[StartOption]):
    CLICKS_TO_CHOOSE = 1

    def draw_row(self, row: StartOption, width: int) -> Content:
        return line(text(f" {row.group:<14}", MUTED), text(f"{row.key}  ", HEADING), row.title)


class HomeScreen(MainScreen):
    AUTO_FOCUS = "StartList"
    DEFAULT_CSS = """
    HomeScreen #news { width: 64; max-height: 7; padding: 0 2; visibility: hidden; }
    """
    BINDINGS: ClassVar = [
        Binding(each.key, each.action, each.title, show=False, tooltip=each.title)
        for each in _OPTIONS
    ]

    def __init__(self) -> None:
        super().__init__()
        self._options, self._about = StartList(), Sheet()
        self._news = Sheet(id="news", classes="pane")
        self._recent: list[RunSummary] = []
        self._recent_as_of: int | None = None  # how many runs the queue held then

    def compose_body(self) -> ComposeResult:
        welcome = Vertical(self._options, self._about, id="welcome", classes="pane")
        welcome.border_title = "Continual learning with BiRT"
        welcome.border_subtitle = "↑ ↓ enter"
        self._news.border_title = "Your latest runs"
        yield Container(welcome, self._news, id="home")

    def on_mount(self) -> None:
        self._options.set_rows(_OPTIONS)
        self._about.show(self._draw_about)

    def _draw_about(self, size: Size) -> list[Content]:
        return paragraphs(_OPTIONS[self._options.cursor].about, size.width, MUTED)

    def on_screen_suspend(self) -> None:
        self._recent_as_of = None

    def poll_changes(self) -> None:
        if self.app.queue.is_read and self._recent_as_of != len(self.app.queue.rows):
            self._recent_as_of = len(self.app.queue.rows)
            self._read_recent()
        self._news.visible = bool(self._recent or self.app.queue.rows)
        self._news.show(self._draw_news)

    @work(exclusive=True)
    async def _read_recent(self) -> None:
        self._recent = await in_background(queue.recent_runs)
        self.poll_changes()

    def _draw_news(self, size: Size) -> list[Content]:
        """What trains and waits, and how the runs before them ended."""
        rows, names = self.app.queue.rows, defaultdict(list)
        held = {row.id for row in rows}
        for row in rows:
            names[row.status].append(row.name)
        for summary in sorted(self._recent, key=lambda summary: summary.status == "finished"):
            if summary.id not in held:
                names[summary.status].append(summary.name)
        hints = ["f7 shows the queue" if rows else "", "f4 opens or resumes a run"]
        if seconds := self.app.queue.seconds_left([row.run for row in rows]):
            hints[1] = f"about {format_duration(seconds)} left"
        if self._news.border_subtitle != (hint := joined(hints).plain):
            self._news.border_subtitle = hint
        return [
            spread(
                line(left(status_badge(status), 15), first),
                text(f"and {len(others):,} more" if others else "", MUTED),
                size.width,
            )
            for status, (first, *others) in names.items()
        ]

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
