"""The help screen. It is made from the bindings: each tooltip is a line, with its keys."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.dom import DOMNode
from textual.geometry import Size
from textual.keys import format_key
from textual.screen import ModalScreen, Screen

from birt_engine.runs import CAVEATS
from birt_tui.app.themes import HEADING
from birt_tui.app.widgets.cells import BLANK, beside, left, line, text, widest, wrapped
from birt_tui.app.widgets.sheet import Page

_TWO_COLUMNS_FROM = 110
_MOVING = {"↑ ↓ enter": "Move in a list, and open a row", "tab": "Go to the next pane or field"}
_MARKS = {
    "●": "A setting that you changed, or a run that you marked",
    "═": "Fine-tuning, along the top of a loss chart",
    **{caveat.mark: caveat.sentence.rstrip(".") for caveat in CAVEATS},
}


def _displayed(node: DOMNode) -> Iterator[DOMNode]:
    yield node
    for child in node.displayed_children:
        yield from _displayed(child)


def _keys_of(nodes: Iterable[DOMNode]) -> list[tuple[str, str]]:
    """Keys, and what they do. Bindings with the same tooltip share a line."""
    keys: dict[str, dict[str, None]] = defaultdict(dict)
    for node in nodes:
        for key, binding in node._bindings:
            if binding.tooltip:
                keys[binding.tooltip][key if "+" in key else format_key(key)] = None
    return [(_spelled(list(names)), tooltip) for tooltip, names in keys.items()]


def _spelled(keys: list[str]) -> str:
    if len(keys) > 3 and all(map(str.isdigit, keys)):
        return f"{keys[0]} to {keys[-1]}"
    return " ".join(keys).replace("⏎", "enter")


def _draw_topics(topics: Mapping[str, list[tuple[str, str]]], width: int) -> list[Content]:
    lines, key_width = [], widest(names for keys in topics.values() for names, _ in keys) + 2
    for title, keys in topics.items():
        lines += [BLANK, text(title, HEADING)]
        for names, meaning in keys:
            first, *others = wrapped(meaning, width - key_width)
            lines.append(line(left(text(names, "bold"), key_width), first))
            lines += [other.pad_left(key_width) for other in others]
    return lines[1:]


class HelpScreen(ModalScreen[None]):
    BINDINGS: ClassVar = [Binding("escape,f1,question_mark,q", "dismiss", "Close")]

    def __init__(self) -> None:
        super().__init__()
        self._below: Screen[Any] = self.app.screen

    def compose(self) -> ComposeResult:
        page = Page(id="help")
        page.border_title, page.border_subtitle = "Help", "↑ ↓ scroll · esc closes"
        yield page

    def on_mount(self) -> None:
        self.query_one(Page).show(self._draw)

    def _draw(self, size: Size) -> list[Content]:
        own = {"This screen": _keys_of(_displayed(self._below))}
        shared = {
            "Everywhere": [*_keys_of([self.app]), *_MOVING.items()],
            "Marks": list(_MARKS.items()),
        }
        if size.width < _TWO_COLUMNS_FROM:
            return _draw_topics(own | shared, size.width)
        half = size.width // 2 - 2
        return beside(_draw_topics(own, half), _draw_topics(shared, half), gap=4)
