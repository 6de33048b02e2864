"""Saying when photos are shrunk so far that their small details are lost."""

import math
from collections.abc import Sequence
from contextlib import suppress
from statistics import median_low

from PIL import Image

_SAMPLE = 32
_MOST_HARMLESS_SHRINKING = 4
_SMALLEST_SEEN = 7  # pixels after shrinking, which is half a patch


def shrinking_note(files: Sequence[str], image_size: int) -> str | None:
    sides = []
    for file in files[:: math.ceil(len(files) / _SAMPLE) or 1]:
        with suppress(Exception), Image.open(file) as image:  # decoding reports a bad file
            sides.append(max(image.size))
    if not sides or (side := median_low(sides)) <= _MOST_HARMLESS_SHRINKING * image_size:
        return None
    factor = side / image_size
    return (
        f"The photos are shrunk {factor:.0f} times, from {side:,} pixels to {image_size}, so "
        f"details under about {_SMALLEST_SEEN * factor:.0f} pixels are lost. If the classes "
        "differ in such details, crop the photos around them."
    )
