"""From an image file to the picture that a viewer would show, at a run's size."""

import os
import stat
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from birt_engine.common.errors import InputError
from birt_engine.config.schema.data import Data
from birt_engine.data.builtin.source import Pixels
from birt_engine.data.cache.archives import local_file
from birt_engine.data.images.formats import picture_formats
from birt_engine.data.images.tones import as_shown, grey_range_of

ImageSource = str | Path | IO[bytes] | Image.Image
THUMBNAIL_SIDE = 32
MOST_PIXELS = 120_000_000
MOST_JPEG_PIXELS = 300_000_000  # past Pillow's limit, as a JPEG is decoded at a fraction
# Pictures of more than the first size wait until they fit in the second together, which bounds RAM.
_LARGE_PIXELS, _MOST_PIXELS_AT_ONCE = 4_000_000, 100_000_000
_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
_MOST_LOST = 0.25  # of the rows of a JPEG that lacks its end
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
    has_more_frames: bool
    grey_range: tuple[float, float]  # its darkest and brightest values if it is deep grey, or NaN
    elongation: float  # the longer side over the shorter, before it was made square


class _Opened(NamedTuple):
    image: Image.Image  # upright, in 8 bits
    was_cut_short: bool
    has_more_frames: bool
    grey_range: tuple[float, float]


class _PixelBudget:
    def __init__(self) -> None:
        self._taken, self._changed = 0, threading.Condition()

    @contextmanager
    def taking(self, image: Image.Image) -> Iterator[None]:
        pixels = image.width * image.height
        share = min(pixels, _MOST_PIXELS_AT_ONCE) if pixels > _LARGE_PIXELS else 0
        with self._changed:
            self._changed.wait_for(lambda: self._taken + share <= _MOST_PIXELS_AT_ONCE)
            self._taken += share
        try:
            yield
        finally:
            with self._changed:
                self._taken -= share
                self._changed.notify_all()


_budget = _PixelBudget()
# glibc gives blocks of this size back at once. It would keep smaller ones for each thread apart.
Image.core.set_block_size(2**26)  # type: ignore[attr-defined]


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
    least_side = side * (4 if data.resize == "squeeze" else 2)  # at which a JPEG loses nothing
    with _opened(source, least_side, channels, data) as opened:
        image, was_cut_short, has_more_frames, grey_range = opened
        elongation = max(image.size) / min(image.size)
        if data.resize == "crop":
            image = ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC)
        pixels = _to_pixels(image, side, data.interpolation)
        return Picture(pixels, was_cut_short, has_more_frames, grey_range, elongation)


def read_whole(source: ImageSource, side: int, data: Data = _DEFAULTS) -> Image.Image:
    """In its own proportions, for people to look at. A large one shrinks, but not below `side`."""
    with _opened(source, side, 3, data) as (image, *_):
        return image.reduce(max(1, min(image.size) // (2 * side)))


@contextmanager
def _opened(source: ImageSource, least_side: int, channels: int, data: Data) -> Iterator[_Opened]:
    warnings.filterwarnings("ignore", module=r"PIL\.")  # of sizes and tags, which are handled here
    try:
        with ExitStack() as stack:
            image, was_cut_short = _load(source, least_side, stack)
            turn, grey_range = _turn_of(image), grey_range_of(image, data)
            has_more_frames = _has_more_frames(image)
            # Each step drops the one before it, so that a large picture is held twice at most.
            image = as_shown(image, "L" if channels == 1 else "RGB", data)
            image = image if turn is None else image.transpose(turn)
            yield _Opened(image, was_cut_short, has_more_frames, grey_range)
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


def _load(source: ImageSource, least_side: int, stack: ExitStack) -> tuple[Image.Image, bool]:
    """The picture, and whether its file lacks its end. `stack` holds its file and its budget."""
    if isinstance(source, str | os.PathLike):
        path = local_file(source)
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a named pipe would wait for ever
            raise ValueError("it is not a regular file")
        source = stack.enter_context(open(path, "rb"))  # noqa: SIM115
    elif isinstance(source, JpegImageFile) and source.tile and source.fp and not source.tell():
        source = source.fp  # not loaded yet, so its file is still open
    if not isinstance(source, Image.Image):
        file = source if source.seekable() else BytesIO(source.read())
        file.seek(0)
        if file.read(len(_JPEG_START)) == _JPEG_START:
            return _load_jpeg(_JPEG_START + file.read(), least_side, stack)
        source = Image.open(file, formats=sorted(set(picture_formats().values())))
    if source.width * source.height > MOST_PIXELS:
        raise Image.DecompressionBombError
    stack.enter_context(_budget.taking(source))
    source.load()
    return source, False


def _load_jpeg(contents: bytes, least_side: int, stack: ExitStack) -> tuple[Image.Image, bool]:
    def header(contents: bytes) -> Image.Image:
        image = JpegImageFile(BytesIO(contents))
        if image.width * image.height > MOST_JPEG_PIXELS:
            raise Image.DecompressionBombError
        image.draft(None, (least_side, least_side))  # a fraction of its size decodes far faster
        return image

    stack.enter_context(_budget.taking(image := header(contents)))
    try:
        image.load()
        return image, False
    except OSError:
        # As Pillow's LOAD_TRUNCATED_IMAGES does, which would hold for every thread and format.
        image = header(contents + _JPEG_END)
        lost = np.asarray(image.convert("L")) == 128  # the grey that stands for what is missing
        if max(lost.all(axis=0).mean(), lost.all(axis=1).mean()) > _MOST_LOST:
            raise
        return image, True


def _has_more_frames(image: Image.Image) -> bool:
    with suppress(Exception):  # damage after the first frame does no harm
        return bool(getattr(image, "is_animated", False))
    return False


def _turn_of(image: Image.Image) -> Image.Transpose | None:
    """Pillow's `exif_transpose` also rewrites the tags, and fails if any one is faulty."""
    with suppress(Exception):  # a viewer ignores EXIF that it cannot parse
        return _TURNS.get(image.getexif()[ExifTags.Base.Orientation])
    return None


def resize_all(pixels: Pixels, side: int, interpolation: str = "auto") -> Pixels:
    count, channels, _, current_side = pixels.shape
    if side == current_side:
        return pixels
    resized = np.empty((count, channels, side, side), np.uint8)
    for index, picture in enumerate(pixels):
        resized[index] = _to_pixels(_to_image(picture), side, interpolation)
    return resized


def thumbnail_strip(pixels: Pixels) -> Image.Image:
    """The pictures side by side, none larger than a thumbnail."""
    small = resize_all(pixels, min(pixels.shape[-1], THUMBNAIL_SIDE))
    return _to_image(np.concatenate(list(small), axis=2))


def _to_image(picture: Pixels) -> Image.Image:
    return Image.fromarray(picture[0] if len(picture) == 1 else picture.transpose(1, 2, 0))


def _to_pixels(image: Image.Image, side: int, interpolation: str) -> Pixels:
    is_cubic = interpolation == "bicubic"
    resized = image.resize(
        (side, side), Image.Resampling.BICUBIC if is_cubic else Image.Resampling.BILINEAR
    )
    return np.stack([np.asarray(channel) for channel in resized.split()])
