"""`data.reading = 1`: class folders as the runs of format 1 read them, and still depend on.

Nothing here may change. Splits lie at the top, classes directly in them, and names sort as text.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from birt_engine.data.images.formats import HEIC_ENDINGS, ending
from birt_engine.data.layouts.listing import Folder, Parts
from birt_engine.data.layouts.table import Row, Split, Survey

_TRAIN_WORDS = ("train", "training")
_TEST_WORDS = ("test", "testing", "val", "valid", "validation")  # in order of preference


def read_legacy(folders: Sequence[Folder], survey: Survey) -> None:
    listed = [folder for folder in folders if not folder.fault]
    tops = [f.parts[0] for f in listed if len(f.parts) == 2]
    survey.split_names = _splits(list(dict.fromkeys(tops)))
    places: dict[Parts, Split] = {(name,): split for split, name in survey.split_names.items()}
    depth, places = int(bool(places)), places or {(): "train"}
    survey.layout.append("class folders, by the first reading")
    for folder in listed:
        if len(folder.parts) > depth and (split := places.get(folder.parts[:depth])):
            name = folder.parts[depth]
            images = [image for image in folder.images if ending(image) not in HEIC_ENDINGS]
            survey.rows += [Row(image, name, split) for image in images]
            survey.skipped += folder.others
            if split == "train" and len(folder.parts) == depth + 1:
                survey.class_names.append(name)
    filled = {row.class_name for row in survey.rows if row.split == "train"}
    hollow = [name for name in survey.class_names if name not in filled]
    survey.faults += [f"class {name} has no training images" for name in hollow]


def _splits(names: Sequence[str]) -> dict[Split, str]:
    """Of the folders that hold folders: `train` is also a class of CIFAR-100."""
    train = _named(_TRAIN_WORDS, names)[:1]
    test = [name for name in _named(_TEST_WORDS, names) if name not in train][:1]
    if train and test:
        return {"train": train[0], "test": test[0]}
    return {"train": train[0]} if train and train[0].lower() in _TRAIN_WORDS else {}


def _named(words: Sequence[str], names: Sequence[str]) -> list[str]:
    """Such as `Train`, then such as `seg_train`."""
    plain = [name for word in words for name in names if name.lower() == word]
    longer = [n for word in words for n in names if word in re.split(r"[\W_]+", n.lower())]
    return plain + longer


def holds_class_folders(root: Path) -> bool:
    """As against CIFAR's official files."""
    inner = (path for path in root.glob("[!.]*/[!.]*") if os.path.isdir(path))
    return bool(_splits(sorted({path.parent.name for path in inner})))
