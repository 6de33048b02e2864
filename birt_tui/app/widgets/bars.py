"""One-line bars to click on: the app's modes, a screen's tabs and the keys.

Textual's Footer and Tabs mount a widget for each entry. The footer does so again at every change
of focus, which alone takes most of the time in which a key should answer.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from textual import events
from textual.content import Content
from textual.geometry import Size

from birt_tui.app.queue.client import QueueClient
from birt_tui.app.themes import FAINT, MUTED, WARNING
from birt_tui.app.widgets.cells import BLANK, ending, left, line, status_badge, text, widest
from birt_tui.app.widgets.sheet import Sheet

if TYPE_CHECKING:
    from birt_engine.studies.queue import Row

_MODES = {
    "presets": "f2 Presets",
    "run": "f3 Run",
    "history": "f4 History",
    "home": "f5 Start",
    "models": "f6 Models",
    "queue": "f7 Queue",
}
_ROOM_FOR_TITLE, _ROOM_FOR_NAME = 100, 10
_KEY = "bold $text-primary"


class Item(NamedTuple):
    label: Content
    on_click: Callable[[], object] | None = None


class Bar(Sheet):
    def items(self, width: int) -> list[Item]:
        raise NotImplementedError

    def on_mount(self) -> None:
        self.show(self._draw)

    def _draw(self, size: Size) -> list[Content]:
        return [left(line(*(item.label for item in self.items(size.width))), size.width)]

    def on_click(self, event: events.Click) -> None:
        end = 0
        for label, on_click in self.items(self.size.width):
            if end <= event.x < (end := end + label.cell_length) and on_click:
                on_click()


def _apart(start: list[Item], end: list[Item], width: int) -> list[Item]:
    gap = width - sum(item.label.cell_length for item in start + end)
    return [*start, Item(text(" " * gap)), *end]


def progress_word(row: "Row") -> str:
    """How far a run in the queue is. Empty while it waits."""
    from birt_tui.descriptions import share_done  # the first screen waits for no engine

    if (history := row.history) is None:
        return ""
    is_starting = not history.loading.total if history.loading else not history.starts
    return "loading" if is_starting else f"{share_done(history):.0%}"


class TopBar(Bar):
    """Where you are, and what trains meanwhile."""

    def __init__(self, queue: QueueClient) -> None:
        super().__init__()
        self._queue = queue

    def items(self, width: int) -> list[Item]:
        start = [Item(text(" birt-tui  " if width >= _ROOM_FOR_TITLE else "", _KEY))]
        for mode, name in _MODES.items():
            style = "bold $background on $primary" if mode == self.app.current_mode else MUTED
            start.append(Item(text(f" {name} ", style), partial(self.app.switch_mode, mode)))
        room = width - sum(item.label.cell_length for item in start) - 2
        activity = Item(line(self._activity(room), " "), partial(self.app.switch_mode, "queue"))
        return _apart(start, [activity], width)

    def _activity(self, width: int) -> Content:
        if self._queue.halt_cause and self._queue.training:
            return left(text("Saving the run…", WARNING), min(width, 15))
        if not (rows := self._queue.rows):
            return BLANK
        own = self._queue.training and self._queue.row_of(self._queue.training)
        row, others = own or rows[0], len(rows) - 1
        more = text(f", {others} more" if others else "", MUTED)
        shown = getattr(self.app, "shown_run", None) if self.app.current_mode == "run" else None
        is_shown = shown is not None and shown.id == row.id  # then the screen has a fresher figure
        word = row.status if is_shown else progress_word(row) or row.status
        state = line(word, more if len(word) + more.cell_length + 2 <= width else "")
        symbol, room = status_badge(row.status)[:2], width - state.cell_length - 3
        # It is the end of a name that tells a sweep's runs apart.
        fits = room >= min(widest([row.name]), _ROOM_FOR_NAME)
        return line(symbol, f"{ending(row.name, room)} " if fits else "", state)


class TabBar(Bar):
    def __init__(self, names: list[str], choose: Callable[[str], object]) -> None:
        super().__init__()
        self.names, self._choose = names, choose
        self._active = names[0]
        self._badges: Mapping[str, str] = {}

    def set(self, active: str, badges: Mapping[str, str]) -> None:
        self._active, self._badges = active, badges
        self.redraw()

    def items(self, width: int) -> list[Item]:
        items = [Item(text("─", FAINT))]
        for number, name in enumerate(self.names, 1):
            badge = text(self._badges.get(name, ""), WARNING)
            label = line(text(f" {number} ", MUTED), name.capitalize(), badge, " ")
            if name == self._active:
                label = label.stylize_before(f"{_KEY} on $primary 20%")
            items += [Item(label, partial(self._choose, name)), Item(text("─", FAINT))]
        return [*items, Item(text("─" * (width - sum(i.label.cell_length for i in items)), FAINT))]


class KeyBar(Bar):
    """The keys that work now. Where they do not all fit, the app's own give way, and then the last.

    Help stays, and has them all.
    """

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw())

    def items(self, width: int) -> list[Item]:
        own: dict[str, Item] = {}
        shared = {"palette": self._item("ctrl+p", "^p", "Commands")}
        for node, binding, enabled, _ in self.screen.active_bindings.values():
            if binding.show:
                shown = self.app.get_key_display(binding)
                item = self._item(binding.key, shown, binding.description, enabled)
                (shared if node is self.app else own).setdefault(binding.action, item)
        start = list(own.values())
        end = [item for _, item in sorted(shared.items(), key=lambda entry: entry[0] == "help")]
        while start and sum(item.label.cell_length for item in start + end) > width:
            if len(end) > 1:
                del end[0]
            else:
                del start[-1]
        return _apart(start, end, width)

    def _item(self, key: str, shown: str, description: str, enabled: bool = True) -> Item:
        label = line(" ", text(shown, _KEY), f" {description} ")
        if not enabled:
            return Item(text(label.plain, "dim strike"))
        return Item(label, partial(self.app.simulate_key, key))
