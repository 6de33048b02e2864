"""A picture's colours as a viewer shows them, in 8 bits: profiles, deep grey and transparency."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms

from birt_engine.config.schema.data import Data

_WHITE_LEVELS = (255, 4095, 65535)
_NEARLY_WHITE = 240
_STRIP_PIXELS = 2_000_000
_SAMPLED_PIXELS = 250_000
_OUTLIERS = 0.0005  # the share of a picture's pixels, at each end, that may be dead or hot
_Box = tuple[int, int, int, int]


def as_shown(image: Image.Image, mode: str, data: Data) -> Image.Image:
    """In the mode `L` or `RGB`. A large picture is converted strip by strip, which saves RAM."""
    steps: list[Callable[[Image.Image], Image.Image]] = []
    if _is_deep(image):
        steps.append(partial(_in_8_bits, _inverted_from(image, data), *_levels(image, data)))
    elif data.colour_profiles and (transform := _transform_for(image)):
        steps.append(partial(_in_srgb, transform))
    if image.has_transparency_data and not _is_deep(image):
        steps.append(partial(_on_a_ground, "black" if _is_white_shape(image) else "white"))
    if not steps and image.mode == mode:
        return image
    shown = Image.new(mode, image.size)
    for box, strip in _strips(image):
        for step in steps:
            strip = step(strip)
        shown.paste(strip.convert(mode), box)
    return shown


def _strips(image: Image.Image) -> Iterator[tuple[_Box, Image.Image]]:
    rows = max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        box = (0, top, image.width, min(top + rows, image.height))
        yield box, image.crop(box)


def _is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def grey_range_of(image: Image.Image, data: Data) -> tuple[float, float]:
    """A deep grey picture's darkest and brightest values, but for outliers. NaN for any other."""
    if not _is_deep(image):
        return math.nan, math.nan
    step = math.ceil(math.sqrt(image.width * image.height / _SAMPLED_PIXELS))
    size = math.ceil(image.width / step), math.ceil(image.height / step)
    grey = _values(image.resize(size, Image.Resampling.NEAREST), _inverted_from(image, data))
    if not len(grey := grey[np.isfinite(grey)]):
        return math.nan, math.nan
    darkest, brightest = np.quantile(grey, [_OUTLIERS, 1 - _OUTLIERS], method="nearest")
    return float(darkest), float(brightest)


def _inverted_from(image: Image.Image, data: Data) -> int | None:
    """The value that is black in a TIFF whose 0 is white. Pillow turns only 8 bits round."""
    tags = getattr(image, "tag_v2", {})
    if not data.colour_profiles or tags.get(ExifTags.Base.PhotometricInterpretation) != 0:
        return None
    return 1 if image.mode == "F" else 2 ** int(tags[ExifTags.Base.BitsPerSample][0]) - 1


def _values(image: Image.Image, inverted_from: int | None) -> NDArray[Any]:
    grey = np.asarray(image, np.float32 if image.mode == "F" else np.float64)
    return grey if inverted_from is None else inverted_from - grey


def _levels(image: Image.Image, data: Data) -> tuple[float, float]:
    """The values that are black and white: the set's, or else a guess from this picture's own."""
    if data.white_level and image.mode != "F":
        return 0, data.white_level
    if isinstance(data.grey_range, list):
        return data.grey_range[0], data.grey_range[1]
    strips = (np.nan_to_num(_values(s, _inverted_from(image, data))) for _, s in _strips(image))
    ends = [float(end) for strip in strips for end in (strip.min(), strip.max())]
    if image.mode == "F":  # resampling can leave values a little over 1
        return 0, 1 if max(ends) <= (1 if data.grey_range == "each" else 2) else max(*ends, 255)
    black = min(*ends, 0)  # below 0 in CT scans
    span = max(ends) - black
    return black, black + next((level for level in _WHITE_LEVELS if span <= level), span)


def _in_8_bits(
    inverted_from: int | None, black: float, white: float, image: Image.Image
) -> Image.Image:
    """Pillow would clip deep grey, not scale it."""
    grey = np.nan_to_num(_values(image, inverted_from))
    scaled = ((grey.clip(black, white) - black) / (white - black)) * 255
    return Image.fromarray(scaled.round().astype(np.uint8))


def _transform_for(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    mode = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
    profile = image.info.get("icc_profile")
    return _transform(profile, mode) if isinstance(profile, bytes) and image.mode != "LAB" else None


@lru_cache(16)  # a camera gives all its photos one profile
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if the profile is sRGB already, or is faulty, as a viewer then ignores it."""
    try:
        source = ImageCms.getOpenProfile(BytesIO(profile))
        if "sRGB" in (source.profile.profile_description or ""):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None


def _in_srgb(transform: ImageCms.ImageCmsTransform, image: Image.Image) -> Image.Image:
    shown = transform.apply(image.convert(transform.input_mode))
    if image.has_transparency_data:
        shown.putalpha(image.convert("RGBA").getchannel("A"))
    return shown


def _on_a_ground(colour: str, image: Image.Image) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", image.size, colour), image.convert("RGBA"))


def _is_white_shape(image: Image.Image) -> bool:
    """Whether the picture shows something, and yet nothing when it is laid on white."""
    is_shape = False
    for _, strip in _strips(image):
        if np.min(_on_a_ground("white", strip).getextrema()) < _NEARLY_WHITE:
            return False
        is_shape |= strip.convert("RGBA").getchannel("A").getbbox() is not None
    return is_shape
