"""From an image file to the picture that a viewer would show, at a run's size."""

import os
import stat
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from birt_engine.common.errors import InputError
from birt_engine.common.memory_limit import check_images_fit
from birt_engine.config.schema.data import Data
from birt_engine.data.builtin.source import Pixels
from birt_engine.data.images.formats import picture_formats

ImageSource = str | Path | IO[bytes] | Image.Image
THUMBNAIL_SIDE = 32
MOST_PIXELS = 120_000_000
MOST_JPEG_PIXELS = 300_000_000  # past Pillow's limit, as a JPEG is decoded at a fraction
WHITE_LEVELS = (255, 4095, 65535)
_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
_MOST_LOST = 0.25  # of the rows of a JPEG that lacks its end
_NEARLY_WHITE = 240
_TURNS = {  # by the value of EXIF's orientation tag
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_DEFAULTS = Data()


class UnreadablePictureError(InputError):
    """One image file that cannot be decoded."""


class Picture(NamedTuple):
    pixels: Pixels  # (channels, side, side)
    was_cut_short: bool
    peak: int  # the highest value of a grey image of more than 8 bits, and otherwise 0
    elongation: float  # the longer side over the shorter, before it was made square


def read_picture(
    source: ImageSource, side: int, channels: int = 3, data: Data = _DEFAULTS
) -> Pixels:
    """(channels, side, side). `data` says how to make it square, and what is white."""
    return decode(source, side, channels, data).pixels


def decode(source: ImageSource, side: int, channels: int, data: Data) -> Picture:
    """A path, an open binary file and the image that `Image.open` gives all decode alike.

    A large JPEG that its caller has already loaded can differ by rounding, as a file is decoded
    at a fraction of its size.
    """
    with _decoding(source):
        image, was_cut_short, peak = _as_shown(source, side, channels, data)
        elongation = max(image.size) / min(image.size)
        if data.resize == "crop":
            image = ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC)
        return Picture(_to_pixels(image, side), was_cut_short, peak, elongation)


def read_whole(source: ImageSource, side: int, data: Data = _DEFAULTS) -> Image.Image:
    """In its own proportions, for people to look at. A large JPEG shrinks, but not below `side`."""
    with _decoding(source):
        return _as_shown(source, -(-side // (4 if data.resize == "squeeze" else 2)), 3, data)[0]


def _as_shown(
    source: ImageSource, side: int, channels: int, data: Data
) -> tuple[Image.Image, bool, int]:
    image, was_cut_short = _load(source, side, data)
    image, peak = _in_8_bits(image, data) if image.mode[0] in "IF" else (image, 0)
    if image.has_transparency_data:
        image = _on_a_ground(_in_mode(image, "RGBA"), data)
    return _in_mode(image, "L" if channels == 1 else "RGB"), was_cut_short, peak


@contextmanager
def _decoding(source: ImageSource) -> Iterator[None]:
    warnings.filterwarnings("ignore", module=r"PIL\.")  # of sizes and tags, which are handled here
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # a decoder can raise nearly anything on a damaged file
        name = source if isinstance(source, str | Path) else "the image"
        raise UnreadablePictureError(f"Cannot read {name}", _reason(error)) from error


def _reason(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError | SyntaxError):
        return "it is empty, damaged or not an image"
    if isinstance(error, Image.DecompressionBombError):
        return (
            f"it is over the limit of {MOST_PIXELS // 10**6} megapixels, "
            f"or {MOST_JPEG_PIXELS // 10**6} for a JPEG; make it smaller"
        )
    return getattr(error, "strerror", None) or str(error)


def _load(source: ImageSource, side: int, data: Data) -> tuple[Image.Image, bool]:
    """The upright picture, and whether its file lacks its end."""
    if isinstance(source, str | os.PathLike):
        if not stat.S_ISREG(os.stat(source).st_mode):  # opening a named pipe would wait for ever
            raise ValueError("it is not a regular file")
        with open(source, "rb") as file:
            return _load_file(file, side, data)
    if not isinstance(source, Image.Image):
        return _load_file(source if source.seekable() else BytesIO(source.read()), side, data)
    if isinstance(source, JpegImageFile) and source.tile and source.fp and not source.tell():
        return _load_file(source.fp, side, data)  # not loaded yet, so its file is still open
    return _upright(_within_limit(source, data)), False


def _load_file(file: IO[bytes], side: int, data: Data) -> tuple[Image.Image, bool]:
    file.seek(0)
    if file.read(len(_JPEG_START)) != _JPEG_START:
        formats = sorted(set(picture_formats().values()))
        return _upright(_within_limit(Image.open(file, formats=formats), data)), False
    contents = _JPEG_START + file.read()
    # A large JPEG decodes far faster at a fraction, and loses nothing at these margins.
    least_side = side * (4 if data.resize == "squeeze" else 2)
    try:
        return _load_jpeg(contents, least_side), False
    except OSError:
        # As Pillow's LOAD_TRUNCATED_IMAGES does, which would hold for every thread and format.
        image = _load_jpeg(contents + _JPEG_END, least_side)
        lost = np.asarray(image.convert("L")) == 128  # the grey that stands for what is missing
        if max(lost.all(axis=0).mean(), lost.all(axis=1).mean()) > _MOST_LOST:
            raise
        return image, True


def _load_jpeg(contents: bytes, least_side: int) -> Image.Image:
    image = JpegImageFile(BytesIO(contents))
    if image.width * image.height > MOST_JPEG_PIXELS:
        raise Image.DecompressionBombError
    image.draft(None, (least_side, least_side))
    return _upright(image)


def _within_limit(image: Image.Image, data: Data) -> Image.Image:
    """The earlier readings stop only at Pillow's own limit, of 179 megapixels."""
    if data.reading > 2 and image.width * image.height > MOST_PIXELS:
        raise Image.DecompressionBombError
    return image


def _upright(image: Image.Image) -> Image.Image:
    """Pillow's `exif_transpose` also rewrites the tags, and fails if any one is faulty."""
    image.load()
    turn = None
    with suppress(Exception):  # a viewer ignores EXIF that it cannot parse
        turn = _TURNS.get(image.getexif()[ExifTags.Base.Orientation])
    return image if turn is None else image.transpose(turn)


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)  # which would copy it


def white_level_of(peak: int) -> int:
    return next((level for level in WHITE_LEVELS if peak <= level), peak)


def _in_8_bits(image: Image.Image, data: Data) -> tuple[Image.Image, int]:
    """Pillow would clip deep grey, not scale it."""
    grey, peak = np.nan_to_num(np.asarray(image)), 0
    if image.mode == "F":
        white_level = 1 if grey.max() <= 1 else max(grey.max(), 255)
    elif data.reading == 1:
        white_level = WHITE_LEVELS[-1]
    else:
        if grey.min() < 0 and not data.white_level:  # as in CT scans
            grey = grey.astype(np.int64) - grey.min()
        peak = max(int(grey.max()), 0)
        white_level = data.white_level or white_level_of(peak)
    scaled = (grey / white_level).clip(0, 1) * 255
    return Image.fromarray(scaled.round().astype(np.uint8)), peak


def _on_a_ground(image: Image.Image, data: Data) -> Image.Image:
    """White, unless the picture is a white shape."""
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    is_shape = image.getchannel("A").getbbox() is not None
    is_white = np.min(on_white.getextrema()) >= _NEARLY_WHITE
    if data.reading > 1 and is_shape and is_white:
        return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)
    return on_white


def resize_all(pixels: Pixels, side: int) -> Pixels:
    count, channels, _, current_side = pixels.shape
    if side == current_side:
        return pixels
    check_images_fit(count, channels, side)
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
    resized = image.resize((side, side), Image.Resampling.BILINEAR)
    return np.stack([np.asarray(channel) for channel in resized.split()])
