"""What the app's main screens share: the top bar, the footer and a beat."""

from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Footer

from birt_tui.widgets.top_bar import TopBar

if TYPE_CHECKING:
    from birt_tui.app import BirtApp

BEAT_SECONDS = 0.5


class MainScreen(Screen[None]):
    MODE: ClassVar[str]
    if TYPE_CHECKING:
        app: BirtApp

    def compose(self) -> ComposeResult:
        yield TopBar(self.MODE, self.app.queue)
        yield from self.compose_body()
        yield Footer(compact=True)

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def on_mount(self) -> None:
        self.set_interval(BEAT_SECONDS, self.beat)

    def on_screen_resume(self) -> None:
        self.beat()

    def beat(self) -> None:
        if self.is_current:  # a hidden screen takes no time from training
            self.query_one(TopBar).redraw()
            self.catch_up()

    def catch_up(self) -> None:
        """Show what has changed on disk or in the queue."""
