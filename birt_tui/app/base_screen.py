"""The base class of the main screens: the top bar, the footer and a timer that refreshes them."""

from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.screen import Screen

from birt_tui.app.base import BaseApp
from birt_tui.app.widgets.bars import KeyBar, TopBar

TICK_SECONDS = 0.5
_WIDTHS = [(0, "-narrow"), (132, "-wide")]
_HEIGHTS = [(0, "-short"), (36, "-tall")]


class MainScreen(Screen[None]):
    HORIZONTAL_BREAKPOINTS = _WIDTHS
    VERTICAL_BREAKPOINTS = _HEIGHTS
    _offered: dict[str, bool] | None = None
    if TYPE_CHECKING:
        app: BaseApp

    def __init__(self) -> None:
        # Known beforehand, the size does not restyle every widget just after it is made.
        width, height = self.app.size
        classes = [
            [name for least, name in breakpoints if extent >= least][-1]
            for extent, breakpoints in ((width, _WIDTHS), (height, _HEIGHTS))
        ]
        super().__init__(classes=" ".join(classes))
        # Textual takes a new screen's styles for stale, and would parse all the CSS twice more.
        self._css_update_count = self.app._css_update_count

    def compose(self) -> ComposeResult:
        yield TopBar(self.app.queue)
        yield from self.compose_body()
        yield from self.compose_foot()
        yield KeyBar()

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def compose_foot(self) -> ComposeResult:
        yield from ()

    def on_mount(self) -> None:
        self.set_interval(TICK_SECONDS, self.tick)

    def on_screen_resume(self) -> None:
        self.tick()

    def tick(self) -> None:
        # A hidden screen takes no time from training. Textual calls it current while it lies just
        # under another, and would repaint all of that one for each of its changes.
        if self.is_mounted and self.is_current and (self.is_active or self.app.screen.is_modal):
            self.query_one(TopBar).redraw()
            self.poll_changes()

    def poll_changes(self) -> None:
        """Show what has changed on disk or in the queue."""

    def possible_actions(self) -> dict[str, bool]:
        """Any that is not named is always possible."""
        return {}

    def offer_actions(self) -> None:
        """The footer is rebuilt only when it would change."""
        if (possible := self.possible_actions()) != self._offered:
            self._offered = possible
            self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self.possible_actions().get(action, True)
