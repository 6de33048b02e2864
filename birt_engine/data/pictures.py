"""From an image file to the picture that a viewer would show, at a run's size."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from birt_engine.data.layout import picture_formats
from birt_engine.data.source import Pixels, check_room

THUMBNAIL_SIDE = 32
# What Pillow raises for a file that it cannot decode.
DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


def read_picture(path: str | Path, side: int, channels: int = 3) -> Pixels:
    """(channels, side, side). A picture that is not square is squeezed, as in the study."""
    with Image.open(path, formats=sorted(set(picture_formats().values()))) as opened:
        opened.draft(None, (4 * side, 4 * side))  # a large JPEG decodes far faster at a fraction
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it
        image = Image.fromarray((np.asarray(image).clip(0, 65535) / 257).round().astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return _to_pixels(image.convert("L" if channels == 1 else "RGB"), side)


def resize_all(pixels: Pixels, side: int) -> Pixels:
    count, channels, _, current_side = pixels.shape
    if side == current_side:
        return pixels
    check_room(count, channels, side)
    resized = np.empty((count, channels, side, side), np.uint8)
    for index, picture in enumerate(pixels):
        resized[index] = _to_pixels(_to_image(picture), side)
    return resized


def thumbnail_strip(pixels: Pixels) -> Image.Image:
    """The pictures side by side, none larger than a thumbnail."""
    small = resize_all(pixels, min(pixels.shape[-1], THUMBNAIL_SIDE))
    return _to_image(np.concatenate(list(small), axis=2))


def _to_image(picture: Pixels) -> Image.Image:
    return Image.fromarray(picture[0] if len(picture) == 1 else picture.transpose(1, 2, 0))


def _to_pixels(image: Image.Image, side: int) -> Pixels:
    resized = np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))
    return np.atleast_3d(resized).transpose(2, 0, 1)
