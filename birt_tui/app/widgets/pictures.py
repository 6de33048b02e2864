"""Drawing pictures: in real pixels where the terminal has them, and elsewhere in half blocks."""

import asyncio
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Self, TypeVar

from PIL import Image, ImageOps
from rich.color import Color
from rich.segment import Segment
from rich.style import Style
from textual import work
from textual.content import Content
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from birt_engine import InputError
from birt_engine.data import read_whole
from birt_tui.app.background import in_background
from birt_tui.app.terminal_graphics import graphics
from birt_tui.app.widgets.cells import BLANK, paragraphs, text

Result = TypeVar("Result")
_PAUSE_SECONDS = 0.04
_EMPTY = Segment(" ")


async def after_keys(draw: Callable[[], Result]) -> Result:
    """Pictures are slow to draw, so a key's other effects are painted first."""
    await asyncio.sleep(_PAUSE_SECONDS)
    return await in_background(draw)


def in_pixels(cells: Size) -> Size:
    return Size(cells.width * graphics.cell.width, cells.height * graphics.cell.height)


def fitted(file: str, room: Size) -> Image.Image:
    """The whole photo, as large as fits in so many pixels."""
    return ImageOps.contain(read_whole(file, max(room)), room, Image.Resampling.LANCZOS)


@dataclass
class Drawing:
    """Lines of text and pictures, from the top down. It is made on a thread."""

    strips: list[Strip] = field(default_factory=list)
    pictures: list[tuple[Region, Image.Image]] = field(default_factory=list)  # in real pixels

    def add_lines(self, lines: Iterable[str]) -> Self:
        self.strips += [Strip([Segment(line)]) for line in lines]
        return self

    def add_words(self, words: str, width: int) -> Self:
        return self.add_lines(line.plain for line in paragraphs(words, width))

    def add_pictures(self, cells: Size, pictures: Iterable[tuple[Image.Image, int]]) -> Self:
        """Side by side in so many cells, each at its number of pixels from the left."""
        canvas = Image.new("RGBA", in_pixels(cells))
        for picture, x in pictures:
            canvas.paste(picture, (x, 0))
        if graphics.image_widget:
            self.pictures.append((Region(0, len(self.strips), *cells), canvas))
            return self.add_lines([""] * cells.height)
        self.strips += _half_blocks(canvas)
        return self


def _half_blocks(canvas: Image.Image) -> list[Strip]:
    pixels, width = canvas.tobytes(), canvas.width
    colours = [
        Color.from_rgb(*pixels[start : start + 3]) if pixels[start + 3] else None
        for start in range(0, len(pixels), 4)
    ]
    rows = [colours[start : start + width] for start in range(0, len(colours), width)]
    return [Strip(map(_cell, *rows[y : y + 2]), width) for y in range(0, len(rows), 2)]


def _cell(upper: Color | None, lower: Color | None) -> Segment:
    if lower:
        return Segment("▄", Style.from_color(lower, upper))
    return Segment("▀", Style.from_color(upper)) if upper else _EMPTY


class PicturePane(Widget):
    _drawing = Drawing()

    def show(self, drawing: Drawing) -> None:
        self._drawing = drawing
        if graphics.image_widget:
            for old in self.children:
                old.image = None  # type: ignore[attr-defined]  # which frees the terminal's copy
            self.remove_children()
            for region, picture in drawing.pictures:
                widget = graphics.image_widget(picture)
                widget.set_styles(position="absolute", offset=region.offset)
                widget.set_styles(width=region.width, height=region.height)
                self.mount(widget)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        strips, style = self._drawing.strips, self.visual_style.rich_style
        segments = (strips[y] if y < len(strips) else Strip([])).crop_extend(
            0, self.size.width, None
        )
        # Most cells of a picture have both colours, and adding styles is slow.
        return Strip(
            [
                each
                if each.style and each.style.bgcolor
                else Segment(each.text, style + each.style)
                for each in segments
            ],
            self.size.width,
        )


class PhotoPane(PicturePane):
    """One photo, as large as it fits."""

    def __init__(self) -> None:
        super().__init__(classes="pane")
        self._file, self._words, self._remark = "", "", BLANK

    def present(self, file: str, words: str, remark: Content) -> None:
        """Show a photo, or with no file, the words that say why there is none."""
        if (file, words, remark) != (self._file, self._words, self._remark):
            self._file, self._words, self._remark = file, words, remark
            self._load()

    def on_resize(self) -> None:
        self._load()

    @work(exclusive=True)
    async def _load(self) -> None:
        if self.size.area:
            self.show(await after_keys(partial(_draw_photo, self._file, self._words, self.size)))
            self.border_title, self.border_subtitle = (
                text(os.path.basename(self._file)),
                self._remark,
            )


def _draw_photo(file: str, words: str, size: Size) -> Drawing:
    if not file:
        return Drawing().add_words(words, size.width)
    try:
        photo = fitted(file, room := in_pixels(size))
    except InputError as error:
        return Drawing().add_words(f"{error}.", size.width)
    cells = size.with_height(-(-photo.height // graphics.cell.height))
    margin = [""] * ((size.height - cells.height) // 2)
    return (
        Drawing().add_lines(margin).add_pictures(cells, [(photo, (room.width - photo.width) // 2)])
    )
