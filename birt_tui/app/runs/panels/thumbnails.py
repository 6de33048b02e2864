"""A class's exemplars as pictures, in herding order."""

from functools import cache
from pathlib import Path

from PIL import Image

from birt_tui.app.widgets.gallery import Album


def exemplars(name: str, path: Path, held: int, image_size: int) -> Album:
    """`path` is a strip of square pictures."""

    @cache
    def strip() -> Image.Image:
        with Image.open(path) as file:
            return file.convert("RGB")

    def picture(rank: int, side: int) -> Image.Image:
        native = strip().height
        if (rank + 1) * native > strip().width:
            raise OSError("the strip ends early")
        resampling = Image.Resampling.LANCZOS if side < native else Image.Resampling.NEAREST
        square = strip().crop((rank * native, 0, (rank + 1) * native, native))
        return square.resize((side, side), resampling)

    ranks = [str(rank + 1) for rank in range(held)]
    sides = tuple(side for side in (32, 24, 16, 12, 8) if side <= max(image_size, 16))
    sides = (16, 8) if image_size <= 8 else sides  # or its pixels would differ in size
    return Album(
        path, name, "in herding order", ranks, picture, sides, 8, footnote="for display only"
    )
