"""The six photo sets of `make bench-learn`: their test photos, and the draws of training photos.

Each set has one fixed test set, and a fixed pool from which a seed draws the training photos.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

Photos = dict[str, list[Path]]  # by class
ClassOf = Callable[[Path], str]

POOL = 60  # photos of a class
_TILE_TEST_SHARE = 0.4
_MOST_TEST_TILES = 14
_NEXT_TILE = 1000  # the numbers of one tile's photos are closer than this


class Split(NamedTuple):
    test: Photos
    spare: Photos  # all the others, in a fixed random order. A class's first ones are its pool

    def draw(self, count: int, seed: int) -> Photos:
        """Training photos: so many of each class, or its whole pool if that is smaller."""
        return {
            name: _shuffled(photos[:POOL], f"{name} {seed}")[:count]
            for name, photos in self.spare.items()
        }


def _shuffled(photos: Iterable[Path], seed: str) -> list[Path]:
    ordered = sorted(photos)
    random.Random(seed).shuffle(ordered)
    return ordered


def _folder_name(photo: Path) -> str:
    return photo.parent.name


def _by_class(photos: Iterable[Path], class_of: ClassOf = _folder_name) -> Photos:
    found = defaultdict(list)
    for photo in photos:
        found[class_of(photo)].append(photo)
    return {name: _shuffled(found[name], name) for name in sorted(found)}


def _at_random(photos: Iterable[Path], tested: int, class_of: ClassOf = _folder_name) -> Split:
    classes = _by_class(photos, class_of).items()
    return Split({n: p[:tested] for n, p in classes}, {n: p[tested:] for n, p in classes})


def _grocery(root: Path) -> Split:
    test, train = (root.glob(f"grocery/dataset/{part}/**/*.jpg") for part in ("test", "train"))
    return Split(_at_random(test, 10).test, _by_class(train))


def exposures(photos: Iterable[Path]) -> list[list[Path]]:
    """The photos of each tile. A tile is taken under up to six lights: exp1_num_N.jpg and on."""
    tiles: list[list[Path]] = []
    last_number, last_light = -_NEXT_TILE, 0
    for number, light, photo in sorted(
        (int(photo.stem.split("_")[2]), int(photo.stem[3]), photo) for photo in photos
    ):
        if light <= last_light or number - last_number >= _NEXT_TILE:
            tiles.append([])
        tiles[-1].append(photo)
        last_number, last_light = number, light
    return tiles


def _tiles(root: Path) -> Split:
    """No tile is on both sides. The .png files are masks of the defects."""
    split = Split({}, {})
    classes = _by_class(root.glob("tiles/MT_*/Imgs/*.jpg"), lambda photo: photo.parents[1].name)
    for name, photos in classes.items():
        tiles = exposures(photos)
        random.Random(name).shuffle(tiles)
        tested = min(round(_TILE_TEST_SHARE * len(tiles)), _MOST_TEST_TILES)
        split.test[name] = [photo for tile in tiles[:tested] for photo in tile]
        split.spare[name] = [photo for photo in photos if photo not in split.test[name]]
    return split


def _steel(root: Path) -> Split:
    """A file is named for its class, as in crazing_1.jpg."""
    return _at_random(root.glob("steel/IMAGES/*.jpg"), 50, lambda p: p.stem.rpartition("_")[0])


SETS: dict[str, Callable[[Path], Split]] = {
    "grocery": _grocery,
    "trash": lambda root: _at_random(root.glob("trash/dataset-resized/*/*.jpg"), 70),
    "signs": lambda root: _at_random(root.glob("signs/Dataset/*/*.JPG"), 40),
    "tiles": _tiles,
    "pacs": lambda root: _at_random(root.glob("pacs/PACS/*/*/*.[jp][pn]g"), 60),
    "steel": _steel,
}


def linked(photos: Photos, folder: Path) -> Path:
    """A folder of class folders, which hold links to the photos."""
    for name, files in photos.items():
        (folder / name).mkdir(parents=True)
        for number, file in enumerate(sorted(files)):  # PACS's domains repeat their files' names
            (folder / name / f"{number:03}-{file.name}").symlink_to(file.resolve())
    return folder
