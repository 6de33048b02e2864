"""From an image file to the picture that a viewer would show, at a run's size."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from birt_engine.data.layout import picture_formats
from birt_engine.data.source import Pixels, check_room
from birt_engine.errors import InputError

THUMBNAIL_SIDE = 32


class UnreadablePictureError(InputError):
    """One image file that cannot be decoded."""


def read_picture(path: str | Path, side: int, channels: int = 3) -> Pixels:
    """(channels, side, side). A picture that is not square is squeezed, as in the study."""
    try:
        return _to_pixels(_as_viewed(path, side).convert("L" if channels == 1 else "RGB"), side)
    except MemoryError:
        raise
    except Exception as error:  # a decoder can raise nearly anything on a damaged file
        raise UnreadablePictureError(f"Cannot read {path}", _reason(error)) from error


def _reason(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "it is empty, damaged or not an image"
    return getattr(error, "strerror", None) or str(error)


def _as_viewed(path: str | Path, side: int) -> Image.Image:
    with Image.open(path, formats=sorted(set(picture_formats().values()))) as opened:
        opened.draft(None, (4 * side, 4 * side))  # a large JPEG decodes far faster at a fraction
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith(("I", "F")):  # Pillow would clip deep grey, not scale it
        grey = np.nan_to_num(np.asarray(image))
        white_level = 65535 if image.mode != "F" else 1 if grey.max() <= 1 else max(grey.max(), 255)
        image = Image.fromarray(((grey / white_level).clip(0, 1) * 255).round().astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image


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
