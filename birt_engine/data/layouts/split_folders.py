"""Finding the folders that are splits: above the classes, or inside each."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath

from birt_engine.config.schema.data import Data
from birt_engine.data.layouts.groups import UNSPLIT, Group
from birt_engine.data.layouts.listing import Parts
from birt_engine.data.layouts.split_names import EVERYTHING, NONE, is_plain_split, split_of

Siblings = Mapping[str, bool]  # the folders in one folder, and whether each has folders inside


def find_split_folders(groups: Sequence[Group], data: Data) -> list[Group]:
    """Move each group's split from its `parts` to its `split`."""
    chosen = [name for name in (data.train, data.validation, data.test) if name]
    chosen = [as_split_name(name) for name in chosen if name not in (NONE, EVERYTHING)]
    for name in chosen:
        groups = [group._replace(parts=_joined(group.parts, name)) for group in groups]
    by_name = data.train != EVERYTHING
    for depth in range(max(len(group.parts) for group in groups)):
        families = _families(groups, depth)
        parents = [
            parent
            for parent, siblings in families.items()
            if siblings.keys() & set(chosen) or (by_name and _are_splits(siblings, families))
        ]
        if parents and not (by_name and _lie_deeper(groups, depth + 1)):
            found = {name for parent in parents for name in families[parent]}
            names = {name for name in found if name in chosen or (by_name and split_of(name))}
            nested = any(families[parents[0]].get(name) for name in names)
            if len(parents) == 1 and (nested or len(families) == 1):
                trained = any(name == data.train or split_of(name) == "train" for name in names)
                rest = None if by_name and (trained or data.train) else UNSPLIT
                return [_below_splits(group, parents[0], names, rest) for group in groups]
            return [_around_splits(group, depth, names) for group in groups]
    return list(groups)


def as_split_name(setting: str) -> str:
    return PureWindowsPath(setting).as_posix()


def _joined(parts: Parts, name: str) -> Parts:
    """A split that is given as `images/train` becomes one part."""
    wanted = tuple(name.split("/"))
    for start in range(len(parts)):
        if parts[start : start + len(wanted)] == wanted:
            return (*parts[:start], name, *parts[start + len(wanted) :])
    return parts


def _families(groups: Sequence[Group], depth: int) -> Mapping[Parts, Siblings]:
    families: dict[Parts, dict[str, bool]] = defaultdict(dict)
    for group in groups:
        if group.images and len(group.parts) > depth:
            siblings, name = families[group.parts[:depth]], group.parts[depth]
            siblings[name] = siblings.get(name, False) or len(group.parts) > depth + 1
    return families


def _are_splits(siblings: Siblings, families: Mapping[Parts, Siblings]) -> bool:
    """`train` is also a class of CIFAR-100, and `test_tube` of ImageNet: a name is not enough."""
    trained = [name for name in siblings if split_of(name) == "train"]
    tested = [name for name in siblings if split_of(name) not in ("train", None)]
    plain = [name for name in trained + tested if is_plain_split(name)]
    only_splits = len(trained + tested) == len(siblings)
    recurring = [name for name in tested if sum(name in other for other in families.values()) > 1]
    if trained and tested:
        both_plain = set(plain) & set(trained) and set(plain) & set(tested)
        are_alone = only_splits and (recurring or len(families) == 1)
        if are_alone or both_plain or any(siblings[name] for name in trained):
            return True
    if any(siblings[name] for name in plain) and (only_splits or len(families) == 1):
        return True
    return any(map(is_plain_split, recurring))


def _lie_deeper(groups: Sequence[Group], depth: int) -> bool:
    """In CLASS/SPLIT, a class may be named like a split too."""
    families = _families(groups, depth)
    only_splits = all(len(names) > 1 and all(map(split_of, names)) for names in families.values())
    return only_splits and not all(split_of(parent[-1]) for parent in families)


def _below_splits(group: Group, parent: Parts, names: set[str], rest: str | None) -> Group:
    """For SPLIT/CLASS, where the splits lie side by side in `parent`."""
    depth = len(parent)
    if group.parts[:depth] != parent:
        return group._replace(split=None)
    name, *inner = group.parts[depth:] or [""]
    if name in names or (is_plain_split(name) and group.folder.fault):
        return group._replace(split=name, parts=tuple(inner))
    return group._replace(split=rest, parts=group.parts[depth:])


def _around_splits(group: Group, depth: int, names: set[str]) -> Group:
    """For CLASS/SPLIT and DOMAIN/SPLIT/CLASS."""
    for index, name in enumerate(group.parts[depth:], depth):
        if name in names:
            return group._replace(split=name, parts=group.parts[:index] + group.parts[index + 1 :])
    return group
