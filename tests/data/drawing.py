"""Image sets for tests. A survey opens no image, so empty files serve it."""

import zlib
from collections import Counter

import numpy as np
from PIL import Image

from birt_engine.config.schema.data import Data
from birt_engine.data.layouts.checks import training_faults
from birt_engine.data.layouts.survey import survey_path

ABC = ("ant", "bee", "cow")


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def lay(root, pattern, count=2, classes=ABC):
    """`train/{}` makes a folder for each class."""
    touch(
        root, *(f"{pattern.format(name)}/{name}{n}.png" for name in classes for n in range(count))
    )


def noise(seed, size=(8, 8)):
    rng = np.random.default_rng(zlib.crc32(str(seed).encode()))
    return Image.fromarray(rng.integers(0, 256, (size[1], size[0], 3), np.uint8))


def draw(root, pattern, count=5, classes=ABC):
    """As `lay`, with a picture of its own in each file."""
    for name in classes:
        (folder := root / pattern.format(name)).mkdir(parents=True, exist_ok=True)
        for n in range(count):
            noise((pattern, name, n)).save(folder / f"{n}.png")


def survey(root, **keys):
    return survey_path(root, Data(**keys))


def faults(found):
    return "\n".join([*found.faults, *training_faults(found)])


def counts(found):
    """Such as {"train": {"ant": 2}}, of a survey that can be trained on."""
    assert not faults(found)
    tally = Counter((row.split, row.class_name) for row in found.rows)
    return {split: {n: c for (s, n), c in tally.items() if s == split} for split, _ in tally}


def each(count, classes=ABC):
    return dict.fromkeys(classes, count)


def keys_of(reading):
    return {key.removeprefix("data."): value for key, value in reading.settings.items()}


def offered(found):
    return [keys_of(reading) for doubt in found.ambiguities for reading in doubt.options]
