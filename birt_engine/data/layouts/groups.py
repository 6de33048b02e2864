"""Images that share a place, as the survey's steps hand them on."""

from collections.abc import Iterable
from typing import NamedTuple

from birt_engine.data.layouts.listing import Folder, Parts

UNSPLIT = ""  # the name of the split of images that are in none, and so are trained on


class Group(NamedTuple):
    folder: Folder
    images: list[str]  # none, for a folder at the end of a branch that holds none
    parts: Parts  # the folder names that no step has yet explained
    split: str | None = UNSPLIT  # as the data calls it; None beside the splits
    class_name: str | None = None
    domain: str | None = None


def groups_of(folders: Iterable[Folder]) -> list[Group]:
    return [Group(f, f.images, f.parts) for f in folders if f.images or f.is_leaf]


def images_of(groups: Iterable[Group]) -> list[str]:
    return [image for group in groups for image in group.images]


def class_names_of(groups: Iterable[Group]) -> list[str]:
    """Of the classes that have images."""
    return list(dict.fromkeys(g.class_name for g in groups if g.images and g.class_name))
