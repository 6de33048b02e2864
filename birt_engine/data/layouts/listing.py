"""One walk over a folder or an archive. Everything after it works on names alone."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from birt_engine.common.errors import InputError
from birt_engine.common.progress import Progress, no_progress
from birt_engine.data.cache.archives import UnpackedArchive, archive_of
from birt_engine.data.images.formats import is_picture
from birt_engine.data.layouts.names import readable

Parts = tuple[str, ...]  # the names of the folders on the way down from the root
UNSPLIT = ""  # the name of the split of images that are in none, and so are trained on
# What programs leave in folders, and what systems and network drives keep at the top of a disk.
_CLUTTER = {
    *("__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini"),
    *("#recycle", "#snapshot", "$recycle.bin", "@recently-snapshot", "@recycle"),
    *("lost+found", "system volume information"),
}
_ENTRIES_PER_REPORT = 2000


class Folder(NamedTuple):
    path: str
    parts: Parts
    images: list[str]  # in the order of their names, as are the other files
    others: list[str]
    is_leaf: bool
    fault: str | None = None  # why it cannot be listed


class Subset(NamedTuple):
    """The images of a folder that share a class, a split and a domain."""

    folder: Folder
    images: list[str]  # none, for a folder at the end of a branch that holds none
    parts: Parts  # the folder names that no step of the survey has yet explained
    split: str | None = UNSPLIT  # as the data calls it; None beside the splits
    class_name: str | None = None
    domain: str | None = None


def subsets_of(folders: Iterable[Folder]) -> list[Subset]:
    return [Subset(f, f.images, f.parts) for f in folders if f.images or f.is_leaf]


def images_of(subsets: Iterable[Subset]) -> list[str]:
    return [image for subset in subsets for image in subset.images]


def class_names_of(subsets: Iterable[Subset]) -> list[str]:
    """Of the classes that have images."""
    return list(dict.fromkeys(s.class_name for s in subsets if s.images and s.class_name))


def list_folders(root: str, progress: Progress = no_progress, top: Parts = ()) -> list[Folder]:
    """Each visible folder, followed by those inside it. A link back up is not followed."""
    folders, files = [], 0

    def entries_of(path: str) -> Iterator[os.DirEntry[str]]:
        nonlocal files
        with os.scandir(path) as entries:
            for entry in entries:
                files += 1
                if files % _ENTRIES_PER_REPORT == 0:
                    progress("Looking for images", files, 0)
                if entry.name[0] != "." and entry.name.lower() not in _CLUTTER:
                    yield entry

    def named(path: str) -> str:
        return root + path[len(local) :]

    progress("Looking for images", 0, 0)
    archive = archive_of(root)
    unpacked = UnpackedArchive(archive, progress) if archive else None
    local = unpacked.file(root) if unpacked else root
    waiting: list[tuple[str, Parts, tuple[str, ...]]] = [(local, top, (os.path.realpath(local),))]
    while waiting:
        path, parts, real_paths = waiting.pop()
        try:
            inner, images, others = _sort_out(entries_of(path))
        except OSError as error:
            if not parts:
                raise InputError(f"Cannot read {root}", f"{error.strerror}.") from error
            cause = "is a link to nothing" if not os.path.exists(path) else "cannot be read"
            folders.append(Folder(named(path), parts, [], [], True, f"{cause}: {error.strerror}"))
            continue
        images, others = list(map(named, images)), list(map(named, others))
        folders.append(Folder(named(path), parts, images, others, not inner))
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
