"""Whether the terminal can show real pixels, by Sixel or Kitty's protocol (the `pixels` extra)."""

import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from textual._xterm_parser import XTermParser
from textual.geometry import Size

VARIABLE = "BIRT_TUI_PICTURES"
# On Sixel, Kitty's protocol and a cell's size. The library may have read an answer's beginning.
_ANSWERS = re.compile(r"(\x1b\[)?\?[\d;]+c|(\x1b_)?Gi=\d+;[^\x1b]*\x1b\\|\x1b\[6;\d+;\d+t")


@dataclass
class Graphics:
    cell: Size  # in a picture's pixels
    image_widget: Callable[..., Any] | None = None


graphics = Graphics(Size(1, 2))  # half blocks, until the terminal says that it can do better


def ask_terminal() -> None:
    """Before the app starts, as Textual would take the terminal's answer for keys."""
    # tmux claims Sixel whether or not the terminal around it has it.
    if os.environ.get(VARIABLE, "cells" if "TMUX" in os.environ else "pixels") != "pixels":
        return
    logging.getLogger("textual_image").setLevel(logging.ERROR)
    with suppress(ImportError):
        from textual_image import renderable

        _drop_late_answers()
        if renderable.Image in (renderable.SixelImage, renderable.TGPImage):
            from textual_image._terminal import get_cell_size
            from textual_image.widget import Image

            graphics.cell, graphics.image_widget = Size(*get_cell_size()), Image


def _drop_late_answers() -> None:
    """Over a slow link they come once the app has started, and Textual would type them as keys."""
    feed = XTermParser.feed

    def feed_keys(parser: XTermParser, data: str) -> Any:
        keys = _ANSWERS.sub("", data)
        return feed(parser, keys) if keys or not data else ()  # no data means the input's end

    XTermParser.feed = feed_keys  # type: ignore[method-assign, assignment]
