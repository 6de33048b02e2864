"""One walk over a folder. Everything after it works on names alone."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress, no_progress
from birt_engine.data.images.formats import is_picture
from birt_engine.data.layouts.table import readable

Parts = tuple[str, ...]  # the names of the folders on the way down from the root
_CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini"}
# What Windows, Linux and network drives keep at the top of a disk.
_SYSTEM_FOLDERS = {
    "#recycle",
    "#snapshot",
    "$recycle.bin",
    "@recently-snapshot",
    "@recycle",
    "lost+found",
    "system volume information",
}
_ENTRIES_PER_REPORT = 2000


class Folder(NamedTuple):
    path: str
    parts: Parts
    images: list[str]  # in the order of their names, as are the other files
    others: list[str]
    is_leaf: bool
    fault: str | None = None  # why it cannot be listed


def list_folders(
    root: str | Path, progress: Progress = no_progress, skips_system_folders: bool = True
) -> list[Folder]:
    """Each visible folder, followed by those inside it. A link back up is not followed."""
    folders, files = [], 0
    skipped = _CLUTTER | _SYSTEM_FOLDERS if skips_system_folders else _CLUTTER

    def report() -> None:
        progress("Looking for images", files, 0)

    def entries_of(path: str) -> Iterator[os.DirEntry[str]]:
        nonlocal files
        with os.scandir(path) as entries:
            for entry in entries:
                files += 1
                if files % _ENTRIES_PER_REPORT == 0:
                    report()
                if entry.name[0] != "." and entry.name.lower() not in skipped:
                    yield entry

    report()
    waiting: list[tuple[str, Parts, tuple[str, ...]]] = [(str(root), (), (os.path.realpath(root),))]
    while waiting:
        path, parts, real_paths = waiting.pop()
        try:
            inner, images, others = _sort_out(entries_of(path))
        except OSError as error:
            if not parts:
                raise InputError(f"Cannot read {path}", f"{error.strerror}.") from error
            cause = "is a link to nothing" if not os.path.exists(path) else "cannot be read"
            folders.append(Folder(path, parts, [], [], True, f"{cause}: {error.strerror}"))
            continue
        folders.append(Folder(path, parts, images, others, not inner))
        for entry in reversed(inner):
            beneath = os.path.join(real_paths[-1], entry.name)
            real = os.path.realpath(beneath) if entry.is_symlink() else beneath
            if real not in real_paths:
                waiting.append((entry.path, (*parts, readable(entry.name)), (*real_paths, real)))
    return folders


def _sort_out(
    entries: Iterator[os.DirEntry[str]],
) -> tuple[list[os.DirEntry[str]], list[str], list[str]]:
    """Folders, images and other files. A dead link may be a folder on a disk that is away."""
    folders, images, others = [], [], []
    for entry in sorted(entries, key=lambda entry: entry.name):
        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
            folders.append(entry)
        elif is_picture(entry.name) and not _is_pipe_or_device(entry):
            images.append(entry.path)
        elif entry.is_symlink() and not os.path.exists(entry):
            folders.append(entry)
        else:
            others.append(entry.path)
    return folders, images, others


def _is_pipe_or_device(entry: os.DirEntry[str]) -> bool:
    is_file = os.path.isfile(entry) if entry.is_symlink() else entry.is_file()
    return not is_file and os.path.exists(entry)


def images_under(root: str | Path) -> list[str]:
    return [image for folder in list_folders(root) for image in folder.images]
