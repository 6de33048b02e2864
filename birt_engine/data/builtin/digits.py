"""The built-in handwritten digits of Alpaydin and Kaynak; see digits-credit.md."""

from pathlib import Path

import numpy as np

from birt_engine.config.presets.known_data import KNOWN_DATA
from birt_engine.data.builtin.source import LabelledImages, Source

_SIDE = 8
_FULL_INK = 16


def load_digits() -> Source:
    table = np.loadtxt(Path(__file__).with_name("digits.csv.gz"), delimiter=",", dtype=np.int64)
    pixels = (table[:, :-1] * 255 / _FULL_INK).round().astype(np.uint8).reshape(-1, 1, _SIDE, _SIDE)
    images = LabelledImages(pixels, table[:, -1])
    return Source(KNOWN_DATA["digits"].class_names, images, test=None)
