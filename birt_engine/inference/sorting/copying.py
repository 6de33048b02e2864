"""Copying sorted photos into folders, where a file manager can correct them. No file is changed."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress
from birt_engine.inference.sorting.contact_sheet import contact_sheet
from birt_engine.inference.sorting.sorted_photo import SortedPhoto

# What some file system refuses in a name, or hides, or drops.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|^[. ]|[. ]$')
_MOST_BYTES = 240


def check_destination(out: str | Path) -> Path:
    """Only a new or an empty folder will do, so that no file or correction is overwritten."""
    path = Path(os.path.abspath(os.path.expanduser(out)))
    if os.path.lexists(path) and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} is not an empty folder", "Give --out a new or an empty one.")
    return path


def copy_sorted(
    photos: Sequence[SortedPhoto], classes: Iterable[str], out: str | Path, progress: Progress
) -> None:
    out, folder_of = check_destination(out), folder_names(classes)
    sections: dict[str, list[tuple[str, SortedPhoto]]] = {}
    taken: dict[str, set[str]] = {}
    (out / "classes").mkdir(parents=True)
    for done, photo in enumerate(photos):
        progress("Copying", done, len(photos))
        folder = _place_of(photo, folder_of)
        name = _free_name(*os.path.splitext(Path(photo.path).name), taken.setdefault(folder, set()))
        (out / folder).mkdir(parents=True, exist_ok=True)
        with open(photo.path, "rb") as original, open(out / folder / name, "xb") as copy:
            shutil.copyfileobj(original, copy)
        shutil.copystat(photo.path, out / folder / name)
        sections.setdefault(folder, []).append((name, photo))
    with open(out / "index.html", "x", encoding="utf-8") as sheet:
        sheet.writelines(contact_sheet(sections, progress))


def _place_of(photo: SortedPhoto, folder_of: dict[str, str]) -> str:
    if photo.label is not None:  # apart, since teaching a test photo would end its use as one
        return "known"
    if photo.group is not None:
        return f"groups/{photo.group}"
    return f"{'doubtful' if photo.doubtful else 'classes'}/{folder_of[photo.class_name]}"


def folder_names(classes: Iterable[str]) -> dict[str, str]:
    """By class, a name that any disk takes. Names that need no change get theirs first."""
    taken: set[str] = set()
    ordered = sorted(classes, key=lambda name: bool(_UNSAFE.search(name)))
    return {name: _free_name(_UNSAFE.sub("_", name), "", taken) for name in ordered}


def _free_name(stem: str, ending: str, taken: set[str]) -> str:
    """Some disks ignore case."""
    while len(os.fsencode(stem)) > _MOST_BYTES:
        stem = stem[:-1]
    names = (f"{stem}{f'-{number}' * (number > 1)}{ending}" for number in count(1))
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    return name
