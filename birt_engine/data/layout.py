"""Finding classes and images in folders as people keep them. Imports without torch."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from PIL import Image

from birt_engine.errors import InputError
from birt_engine.text import printable

_TRAIN_WORDS = ("train", "training")
_TEST_WORDS = ("test", "testing", "val", "valid", "validation")  # in order of preference
_CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini"}
# Pillow knows these, but needs another program to read them.
_NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}


@dataclass(frozen=True)
class Layout:
    """Image files by class name. Without a test split, `test` is None."""

    train: dict[str, list[str]]
    test: dict[str, list[str]] | None
    skipped: list[str]  # files in class folders that are not images
    unused: list[str]  # folders beside the splits, and images that are in no class


@cache
def picture_formats() -> dict[str, str]:
    """Pillow's format for each file ending that it reads."""
    endings = Image.registered_extensions()
    return {e: name for e, name in endings.items() if name in Image.OPEN.keys() - _NOT_PICTURES}


def is_picture(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in picture_formats()


def _contents(folder: str | Path) -> tuple[list[str], list[str]]:
    """The visible folders and the visible files, each in the order of their names."""
    try:
        with os.scandir(folder) as entries:
            visible = [e for e in entries if e.name[0] != "." and e.name.lower() not in _CLUTTER]
        folders = {entry.path for entry in visible if entry.is_dir()}
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}", f"{error.strerror}.") from error
    return sorted(folders), sorted({entry.path for entry in visible} - folders)


def files_under(folder: str | Path, ancestors: frozenset[str] = frozenset()) -> list[str]:
    """Visible files at any depth. A link back to a folder above is not followed."""
    if (real := os.path.realpath(folder)) in ancestors:
        return []
    folders, files = _contents(folder)
    return files + [path for inner in folders for path in files_under(inner, ancestors | {real})]


def _subfolders(folder: str | Path) -> dict[str, str]:
    return {
        os.fsencode(os.path.basename(path)).decode(errors="backslashreplace"): path
        for path in _contents(folder)[0]
    }


def _named(words: Sequence[str], folders: Mapping[str, str]) -> list[str]:
    """Folders such as `Train`, then such as `seg_train`, that hold folders."""
    plain = [name for word in words for name in folders if name.lower() == word]
    longer = [n for word in words for n in folders if word in re.split(r"[\W_]+", n.lower())]
    # `train` is also a class of CIFAR-100, so a split is told by the classes inside it.
    return [folders[name] for name in plain + longer if _subfolders(folders[name])]


def _split_folders(root: Path) -> list[str]:
    """The training folder, then the test folder if there is one."""
    folders = _subfolders(root)
    train = _named(_TRAIN_WORDS, folders)[:1]
    test = [folder for folder in _named(_TEST_WORDS, folders) if folder not in train][:1]
    if train and (test or os.path.basename(train[0]).lower() in _TRAIN_WORDS):
        return train + test
    return [str(root)]


def scan_layout(root: Path) -> Layout:
    if not os.path.isdir(root):
        raise InputError(f"No folder {root}", "Set data.path to the folder that holds the images.")
    folders = _split_folders(root)
    beside = [] if folders == [str(root)] else _contents(root)[0]
    splits, skipped, unused = [], [], [folder for folder in beside if folder not in folders]
    for folder in folders:
        above = frozenset({os.path.realpath(root), os.path.realpath(folder)})
        files = {name: files_under(path, above) for name, path in _subfolders(folder).items()}
        splits.append({name: list(filter(is_picture, paths)) for name, paths in files.items()})
        skipped += [path for paths in files.values() for path in paths if not is_picture(path)]
        unused += filter(is_picture, _contents(folder)[1])
    return Layout(splits[0], splits[1] if len(splits) > 1 else None, skipped, unused)


def class_faults(layout: Layout) -> list[str]:
    train, test = layout.train, layout.test
    if len(train) < 2:
        found = f"has only {next(iter(train))}" if train else "has none"
        return [f"it needs a folder for each of at least 2 classes, and {found}"]
    faults = [f"class {name} has no training images" for name in train if not train[name]]
    if faults and layout.skipped:
        faults.append(f"files of other formats do not count, such as {layout.skipped[0]}")
    if test is None:
        lone = [name for name in train if len(train[name]) == 1]
        faults += [f"class {name} has one image, and needs another to test on" for name in lone]
    else:
        faults += [f"test class {name} is not a class of training" for name in test - train.keys()]
        faults += [f"class {name} has no test images" for name in train if not test.get(name)]
    return sorted(faults)


def unusable_images(root: Path, faults: Iterable[str]) -> InputError:
    listed = [f"- {printable(fault)}" for fault in faults]
    remedy = "Mend or remove these, or change data.path."
    return InputError(f"Cannot use the images in {root}", "\n".join([*listed, remedy]))


def holds_class_folders(root: Path) -> bool:
    """As against CIFAR's official files."""
    return os.path.isdir(root) and _split_folders(root) != [str(root)]
