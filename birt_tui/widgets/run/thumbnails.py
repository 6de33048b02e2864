"""A class's exemplars as pictures, a page at a time, in herding order."""

import math
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from rich.console import Console
from rich.segment import Segment
from rich_pixels import Pixels
from textual import work
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from birt_tui.background import in_background
from birt_tui.widgets.cells import MUTED, joined, paragraphs, text

_GAP = 2
_SIDES = (32, 24, 16, 12, 8)
_AT_LEAST = 4  # on a page


class Exemplars(NamedTuple):
    name: str
    path: Path
    held: int


class _PicturePage(NamedTuple):
    strips: list[Strip]
    shown: range
    pages: int


def _grid(side: int, size: Size) -> Size:
    return Size((size.width + _GAP) // (side + _GAP), size.height // (side // 2 + 1))


def _render_page(exemplars: Exemplars, page: int, size: Size, console: Console) -> _PicturePage:
    with Image.open(exemplars.path) as file:
        strip = file.convert("RGB")
    native = strip.height
    held = min(exemplars.held, strip.width // native)
    sides = [side for side in _SIDES if side <= max(native, _SIDES[-1])]
    side = next((s for s in sides if _grid(s, size).area >= min(held, _AT_LEAST)), sides[-1])
    if native <= 8 and _grid(16, size).area >= held:
        side = 16
    across, down = (max(1, count) for count in _grid(side, size))
    pages = max(1, math.ceil(held / (across * down)))
    first = page % pages * across * down
    shown = range(first, min(held, first + across * down))
    resampling = Image.Resampling.LANCZOS if side < native else Image.Resampling.NEAREST
    strips = []
    for start in shown[::across]:
        ranks = range(start, min(start + across, shown.stop))
        row = Image.new("RGBA", (len(ranks) * (side + _GAP), side))
        for column, rank in enumerate(ranks):
            picture = strip.crop((rank * native, 0, (rank + 1) * native, native))
            row.paste(picture.resize((side, side), resampling), (column * (side + _GAP), 0))
        numbers = "".join(f"{rank + 1:<{side + _GAP}}" for rank in ranks)
        lines = Segment.split_lines(console.render(Pixels.from_image(row)))
        strips += [Strip([Segment(numbers)]), *map(Strip, lines)]
    return _PicturePage(strips, shown, pages)


class Thumbnails(Widget):
    def __init__(self, classes: str) -> None:
        super().__init__(classes=classes)
        self.shown = range(0)
        self._subject: Exemplars | str = ""
        self._page = 0
        self._strips: list[Strip] = []

    def present(self, subject: Exemplars | str) -> None:
        """Show exemplars, or say why there are none."""
        if subject != self._subject:
            self._subject, self._page = subject, 0
            self._load()

    def turn(self, pages: int) -> None:
        self._page += pages
        self._load()

    def on_resize(self) -> None:
        self._load()

    def on_mouse_scroll_down(self) -> None:
        self.turn(1)

    def on_mouse_scroll_up(self) -> None:
        self.turn(-1)

    @work(exclusive=True)
    async def _load(self) -> None:
        subject = self._subject
        if isinstance(subject, str):
            self._say(subject)
            return
        try:
            render = partial(_render_page, subject, self._page, self.size, self.app.console)
            self._strips, self.shown, pages = await in_background(render)
        except (OSError, Image.DecompressionBombError):
            self._say("This class's thumbnails are missing from the run's folder, or damaged.")
            return
        self.border_title = joined([subject.name, text("in herding order", MUTED)])
        span = f"{self.shown.start + 1}–{self.shown.stop} of {subject.held}"
        self.border_subtitle = joined([span * (pages > 1), "for display only"])
        self.refresh()

    def _say(self, message: str) -> None:
        self.border_title, self.border_subtitle, self.shown = "Exemplars", "", range(0)
        lines = paragraphs(message, self.size.width)
        self._strips = [Strip([Segment(line.plain)]) for line in lines]
        self.refresh()

    def render_line(self, y: int) -> Strip:
        style = self.visual_style.rich_style
        strip = self._strips[y] if y < len(self._strips) else Strip([])
        return strip.crop_extend(0, self.size.width, None).apply_style(style)
