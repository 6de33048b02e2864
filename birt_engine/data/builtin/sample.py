"""A few of the built-in digits as image files, for trying a model's commands without photos."""

from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from birt_engine.common.errors import InputError
from birt_engine.data.builtin.digits import load_digits

_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_SIDE = 96
_FIRST, _LATER, _NEVER = (0, 3, 4, 7), 6, 8  # digits, by when a model gets to know them
_TRAINING, _TEST, _UNSORTED = 15, 8, 3  # images of each


class SampleFolder(NamedTuple):
    path: Path
    images: int
    description: str


def write_sample(folder: Path) -> list[SampleFolder]:
    """`folder` must be new or empty. No image is written twice, and each is named for its row."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder", "Give the name of a new folder.")
    digits = load_digits().train
    unused = [iter(np.flatnonzero(digits.labels == digit)) for digit in range(10)]

    def write(place: str, digit: int, count: int) -> None:
        (folder / place).mkdir(parents=True, exist_ok=True)
        for row in islice(unused[digit], count):
            picture = Image.fromarray(digits.pixels[row, 0])
            picture = picture.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
            picture.save(folder / place / f"{row:04}.png")

    for digit in (*_FIRST, _LATER):
        name = _NAMES[digit]
        write(name if digit == _LATER else f"numbers/{name}", digit, _TRAINING)
        write(f"test/{name}", digit, _TEST)
        write("unsorted", digit, _UNSORTED)
    write("numbers/three", 0, 1)  # the wrong label
    write("unsorted", _NEVER, 2 * _UNSORTED)

    descriptions = {
        "numbers": "Four classes to learn. One image is in the wrong class.",
        "six": "A fifth class, to teach later.",
        "test": "Other images of all five classes, to score on.",
        "unsorted": "Images with no labels. Some are of a sixth class.",
    }
    return [
        SampleFolder(folder / name, len(list((folder / name).rglob("*.png"))), description)
        for name, description in descriptions.items()
    ]
