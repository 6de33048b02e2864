"""Drawing an explanation: its map over the photo, above the most similar photos."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from birt_engine.common.errors import InputError
from birt_engine.common.outputs import write_files
from birt_engine.common.progress import Progress
from birt_engine.common.text import printable
from birt_engine.data.images.digests import content_digest
from birt_engine.data.images.pictures import read_whole
from birt_engine.inference.prediction import Explanation, SimilarPhoto
from birt_engine.inference.sorting.copying import free_name

_SIDE, _GAP, _CAPTION = 448, 8, 26  # pixels
_MOST_OPACITY = 0.65
_FONT = "mpl-data/fonts/ttf/DejaVuSans.ttf"  # matplotlib's. Pillow's own has only Latin letters


def heat_over(image: Image.Image, grid: Sequence[Sequence[float]]) -> Image.Image:
    """The picture in grey, which turns red and then yellow where the grid is highest."""
    values = np.array(grid, np.float32)
    scaled = Image.fromarray(255 * (values - values.min()) / (np.ptp(values) or 1))
    shades = scaled.resize(image.size, Image.Resampling.BICUBIC).convert("L")
    coloured = ImageOps.colorize(shades, "#200060", "#fff060", "#f02818")
    opacity = shades.point(lambda shade: min(2 * shade, 255) * _MOST_OPACITY)
    return Image.composite(coloured, image.convert("L").convert("RGB"), opacity)


def read_similar(photo: SimilarPhoto, side: int) -> Image.Image:
    """Raises FileNotFoundError unless its file is still that photo. Cameras use names again."""
    with suppress(OSError, InputError):
        if photo.path and content_digest(photo.path).hex() == photo.digest:
            return ImageOps.contain(read_whole(photo.path, side), (side, side))
    raise FileNotFoundError(photo.path)


def write_explanations(
    explanations: Sequence[Explanation], folder: Path, progress: Progress
) -> None:
    taken: set[str] = set()
    for done, each in enumerate(explanations):
        progress("Drawing", done, len(explanations))
        _draw(each).save(png := BytesIO(), "PNG")
        name = free_name(f"{Path(each.path).stem}-explained", ".png", taken)
        write_files(folder, {name: png.getvalue()})


def _draw(explanation: Explanation) -> Image.Image:
    photo = ImageOps.contain(read_whole(explanation.path, _SIDE), (_SIDE, _SIDE))
    small, top = (_SIDE - _GAP) // 2, _CAPTION + photo.height + _GAP
    height = top + (_CAPTION + small + _GAP if explanation.similar else 0)
    sheet = Image.new("RGB", (2 * _SIDE + 3 * _GAP, height), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.truetype(str(files("matplotlib") / _FONT), 14)

    def place(picture: Image.Image | None, caption: str, x: int, y: int) -> None:
        pen.rectangle((x - _GAP, y, sheet.width, y + _CAPTION - 1), "white")  # cuts a long one
        pen.text((x, y + 4), printable(caption), "black", font)
        if picture:
            sheet.paste(picture, (x, y + _CAPTION))

    place(photo, explanation.describe(), _GAP, 0)
    place(heat_over(photo, explanation.map), "Where it sees that class", _SIDE + 2 * _GAP, 0)
    for column, similar in enumerate(explanation.similar):
        caption = f"Similar ({similar.similarity:.2f}): {similar.class_name}"
        try:
            place(read_similar(similar, small), caption, _GAP + column * (small + _GAP), top)
        except FileNotFoundError:
            place(None, f"{caption} (file gone)", _GAP + column * (small + _GAP), top)
    return sheet
