"""Dropping the folder names that tell nothing: those around all classes, or inside every one."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import groupby

from birt_engine.data.layouts.groups import Group, images_of
from birt_engine.data.layouts.split_names import is_plain_split

BLAND = {"all", "data", "image", "images", "img", "imgs", "jpg", "jpegimages", "pictures", "png"}
_NO_CLASS = {"unknown", "unlabeled", "unlabelled"}


def unwrap(groups: Sequence[Group], train: str) -> list[Group]:
    """Training's folders go first, as they tell a wrapper from a split's only class."""
    by_split: dict[str | None, list[Group]] = defaultdict(list)
    for group in groups:
        by_split[group.split].append(group)
    beside = by_split.pop(None, [])
    unwrapped = _unwrap_split(by_split.pop(train, []), set())
    known = {group.parts[0] for group in unwrapped if group.parts and group.split is not None}
    for split, members in by_split.items():
        members = _unwrap_split(members, known)
        names = {group.parts for group in members if group.images}
        if len(names) == 1 and len(only := names.pop()) == 1 and only[0] not in known:
            name = only[0]
            if name == split or is_plain_split(name) or name.lower() in BLAND | _NO_CLASS:
                members = [group._replace(parts=()) for group in members]
        unwrapped += members
    return unwrapped + beside


def _unwrap_split(groups: list[Group], known: Collection[str]) -> list[Group]:
    beside = []
    while (wrapper := _wrapper_of(groups)) and wrapper not in known:
        beside += [g._replace(split=None) for g in groups if g.parts[:1] != (wrapper,)]
        groups = [g._replace(parts=g.parts[1:]) for g in groups if g.parts[:1] == (wrapper,)]
    ends = {g.parts[-1] if len(g.parts) > 1 else None for g in groups if g.images and g.parts}
    if len(ends) == 1 and (end := ends.pop()) and end.lower() in BLAND:
        groups = [g._replace(parts=g.parts[:-1]) if len(g.parts) > 1 else g for g in groups]
    return [g._replace(parts=tuple(name for name, _ in groupby(g.parts))) for g in groups] + beside


def _wrapper_of(groups: Sequence[Group]) -> str | None:
    """The only folder with images, if most of them are in further folders."""
    filled = [group for group in groups if group.images]
    tops = {group.parts[0] for group in filled if group.parts}
    deeper = images_of(group for group in filled if len(group.parts) > 1)
    return tops.pop() if len(tops) == 1 and 2 * len(deeper) > len(images_of(filled)) else None
