"""Copying sorted photos into folders, where a file manager can correct them. No file is changed."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from birt_engine.common.errors import InputError
from birt_engine.common.leftovers import partial_beside, remove_leftovers
from birt_engine.common.progress import Progress
from birt_engine.data.cache.archives import local_file
from birt_engine.inference.prediction import SortedPhoto
from birt_engine.inference.sorting.contact_sheet import contact_sheet

# What some file system refuses in a name, or hides, or drops.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|^[. ]|[. ]$')
_MOST_BYTES = 240


def check_destination(out: str | Path) -> Path:
    """Only a new or an empty folder will do, so that no file or correction is overwritten."""
    path = Path(os.path.abspath(os.path.expanduser(out)))
    remove_leftovers(path)
    if os.path.lexists(path) and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} is not an empty folder", "Give --out a new or an empty one.")
    return path


def copy_sorted(
    photos: Sequence[SortedPhoto], classes: Iterable[str], out: str | Path, progress: Progress
) -> None:
    """The copies are made in a hidden folder, and appear only once they are complete."""
    out = check_destination(out)
    is_new = not out.exists()  # one that exists may be a mount point, which cannot be replaced
    unfinished = partial_beside(out if is_new else out / "classes")
    try:
        _copy_into(unfinished, photos, folder_names(classes), progress)
        if is_new:
            unfinished.rename(out)
        else:
            for part in list(unfinished.iterdir()):
                part.rename(out / part.name)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)


def _copy_into(
    out: Path, photos: Sequence[SortedPhoto], folder_of: dict[str, str], progress: Progress
) -> None:
    sections: dict[str, list[tuple[str, SortedPhoto]]] = {}
    taken: dict[str, set[str]] = {}
    (out / "classes").mkdir(parents=True)
    for done, photo in enumerate(photos):
        progress("Copying", done, len(photos))
        folder = _place_of(photo, folder_of)
        name = free_name(*os.path.splitext(Path(photo.path).name), taken.setdefault(folder, set()))
        (out / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy2(local_file(photo.path), out / folder / name)
        sections.setdefault(folder, []).append((name, photo))
    (out / "index.html").write_bytes(contact_sheet(sections, progress))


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
    return {name: free_name(_UNSAFE.sub("_", name), "", taken) for name in ordered}


def free_name(stem: str, ending: str, taken: set[str]) -> str:
    """One that is not among `taken`, in any letter case. It is added to them."""
    while len(os.fsencode(stem)) > _MOST_BYTES:
        stem = stem[:-1]
    names = (f"{stem}-{number}{ending}" if number > 1 else stem + ending for number in count(1))
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    return name
