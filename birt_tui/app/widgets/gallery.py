"""Pictures with captions, a page at a time, as large as they fit. They are read on a thread."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from PIL import Image
from textual import work
from textual.binding import Binding
from textual.geometry import Size

from birt_engine import InputError
from birt_engine.config import Data
from birt_engine.data import read_picture
from birt_tui.app.terminal_graphics import graphics
from birt_tui.app.themes import MUTED
from birt_tui.app.widgets.cells import ending, joined, left, text
from birt_tui.app.widgets.pictures import Drawing, PicturePane, after_keys, in_pixels

_TURN = "Turn the page of pictures"
PAGE_KEYS = [
    Binding("left_square_bracket", "turn(-1)", "Earlier pictures", show=False, tooltip=_TURN),
    Binding("right_square_bracket", "turn(1)", "Page", key_display="[ ]", tooltip=_TURN),
]
_GAP = 2


@dataclass(frozen=True)
class Album:
    source: object  # whatever tells these pictures from others
    title: str
    remark: str
    captions: list[str]
    picture: Callable[[int, int], Image.Image] = field(compare=False)  # by its place and pixels
    sides: tuple[int, ...] = (96, 80, 64, 56, 48, 40, 32, 28, 24, 20, 16, 14, 12, 10, 8)
    legible_side: int = 16
    footnote: str = ""
    at_least: int = 4  # on a page, while they stay legible


def photo(file: str, side: int, data: Data) -> Image.Image:
    """As a run with these settings sees it."""
    return Image.fromarray(read_picture(file, side, 3, data).transpose(1, 2, 0))


class _PicturePage(NamedTuple):
    drawing: Drawing
    shown: range
    pages: int


def _render_page(album: Album, page: int, size: Size) -> _PicturePage:
    def grid(side: int) -> Size:
        return Size((size.width + _GAP) // (side + _GAP), size.height // (side // 2 + 1))

    count = len(album.captions)
    fitting = [side for side in album.sides if grid(side).area] or [album.sides[-1]]
    # Several to a page, as long as they can still be made out.
    legible = [side for side in fitting if side >= album.legible_side] or fitting[:1]
    side = next((s for s in legible if grid(s).area >= min(count, album.at_least)), legible[-1])
    across, down = (max(1, number) for number in grid(side))
    pages = max(1, math.ceil(count / (across * down)))
    first = page % pages * across * down
    shown, drawing = range(first, min(count, first + across * down)), Drawing()
    for start in shown[::across]:
        places = range(start, min(start + across, shown.stop))
        _add_row(drawing, album, places, side, size.width)
    return _PicturePage(drawing, shown, pages)


def _add_row(drawing: Drawing, album: Album, places: range, side: int, width: int) -> None:
    """`side` and `width` are in cells."""
    pictures, captions, pixels = [], [], min(in_pixels(Size(side, side // 2)))
    for column, place in enumerate(places):
        try:
            x = column * (side + _GAP) * graphics.cell.width
            pictures.append((album.picture(place, pixels), x))
            captions.append(ending(album.captions[place], side + 1))
        except FileNotFoundError:
            captions.append(ending(f"{album.captions[place]} (gone)", side + 1))
        except (InputError, OSError, Image.DecompressionBombError):
            captions.append("unreadable")
    drawing.add_lines(["".join(left(caption, side + _GAP).plain for caption in captions)])
    drawing.add_pictures(Size(max(1, min(len(places) * (side + _GAP), width)), side // 2), pictures)


class Gallery(PicturePane):
    def __init__(self, title: str) -> None:
        super().__init__(classes="pane")
        self.shown = range(0)
        self._title = title
        self._subject: Album | str = ""
        self._page = 0

    def present(self, selected: Album | str) -> None:
        """Show pictures, or say why there are none."""
        if selected != self._subject:
            self._subject, self._page = selected, 0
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
        if isinstance(album := self._subject, str):
            self.border_title, self.border_subtitle, self.shown = self._title, "", range(0)
            self.show(Drawing().add_words(album, self.size.width))
        elif self.size.area:
            render = partial(_render_page, album, self._page, self.size)
            drawing, self.shown, pages = await after_keys(render)
            self.border_title = joined([album.title, text(album.remark, MUTED)])
            span = f"{self.shown.start + 1}–{self.shown.stop} of {len(album.captions):,}"
            self.border_subtitle = joined([span if pages > 1 else "", album.footnote])
            self.show(drawing)
