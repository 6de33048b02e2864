"""What the built-in data sets give."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # (images, channels, side, side)
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class LabelledImages:
    """At their own size."""

    pixels: Pixels
    labels: Indices


@dataclass(frozen=True)
class Source:
    class_names: list[str]
    train: LabelledImages
    test: LabelledImages | None
