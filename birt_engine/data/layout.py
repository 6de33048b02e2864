"""Finding classes and images in folders as people keep them. Imports without torch."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from PIL import Image

from birt_engine.errors import InputError

_TEST_FOLDERS = ("test", "val", "valid", "validation")  # in order of preference
_CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini"}
# Pillow knows these, but needs another program to read them.
_NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}


@dataclass(frozen=True)
class Layout:
    """Image files by class name. Without a test split, `test` is None."""

    train: dict[str, list[str]]
    test: dict[str, list[str]] | None
    skipped: list[str]  # files in class folders that are not images


@cache
def picture_formats() -> dict[str, str]:
    """Pillow's format for each file ending that it reads."""
    endings = Image.registered_extensions()
    return {e: name for e, name in endings.items() if name in Image.OPEN.keys() - _NOT_PICTURES}


def is_picture(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in picture_formats()


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            visible = [e for e in entries if e.name[0] != "." and e.name.lower() not in _CLUTTER]
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}", f"{error.strerror}.") from error
    return sorted(visible, key=lambda entry: entry.name)


def files_under(folder: str | Path) -> list[str]:
    """Visible files at any depth, in the order of their names."""
    return [
        path
        for entry in _entries(folder)
        for path in (files_under(entry.path) if entry.is_dir() else [entry.path])
    ]


def _subfolders(folder: str | Path) -> dict[str, str]:
    return {
        os.fsencode(entry.name).decode(errors="backslashreplace"): entry.path
        for entry in _entries(folder)
        if entry.is_dir()
    }


def _split_folders(root: Path) -> list[str]:
    """The training folder, then the test folder if there is one."""
    folders = {name.lower(): path for name, path in _subfolders(root).items()}
    # `train` is also a class of CIFAR-100, so a split is told by the classes inside it.
    if "train" not in folders or not _subfolders(folders["train"]):
        return [str(root)]
    return [folders["train"], *[folders[name] for name in _TEST_FOLDERS if name in folders][:1]]


def scan_layout(root: Path) -> Layout:
    if not root.is_dir():
        raise InputError(f"No folder {root}", "Set data.path to the folder that holds the images.")
    splits, skipped = [], []
    for folder in _split_folders(root):
        files = {name: files_under(path) for name, path in _subfolders(folder).items()}
        splits.append({name: list(filter(is_picture, paths)) for name, paths in files.items()})
        skipped += [path for paths in files.values() for path in paths if not is_picture(path)]
    return Layout(splits[0], splits[1] if len(splits) > 1 else None, skipped)


def class_faults(layout: Layout) -> list[str]:
    train, test = layout.train, layout.test
    if len(train) < 2:
        return [f"it needs a folder for each of at least 2 classes, and has {len(train)}"]
    faults = [f"class {name} has no training images" for name in train if not train[name]]
    if test is not None:
        faults += [f"test class {name} is not a class of training" for name in test - train.keys()]
        faults += [f"class {name} has no test images" for name in train if not test.get(name)]
    return sorted(faults)


def unusable_images(root: Path, faults: Iterable[str]) -> InputError:
    lines = [*(f"- {fault}" for fault in faults), "Mend or remove these, or change data.path."]
    return InputError(f"Cannot use the images in {root}", "\n".join(lines))


def holds_class_folders(root: Path) -> bool:
    """As against CIFAR's official files."""
    return root.is_dir() and _split_folders(root) != [str(root)]
