"""Finding the folders that are splits, and choosing which to train, test and tune on."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath, PureWindowsPath

from birt_engine.common.text import some
from birt_engine.config.schema.data import Data
from birt_engine.data.layouts.listing import UNSPLIT, Parts, Subset, class_names_of
from birt_engine.data.layouts.names import (
    EVERYTHING,
    NONE,
    Split,
    is_plain_split,
    role_of,
    split_of,
)
from birt_engine.data.layouts.table import Ambiguity, Option, Setting, Survey

Siblings = Mapping[str, bool]  # the folders in one folder, and whether each has folders inside
_PURPOSE = {"train": "training", "test": "testing", "validation": "tuning"}
_MOST_OPTIONS = 4


def find_split_folders(subsets: Sequence[Subset], data: Data) -> list[Subset]:
    """Move each subset's split from its `parts` to its `split`."""
    chosen = [name for name in (data.train, data.validation, data.test) if name]
    chosen = [_as_split_name(name) for name in chosen if name not in (NONE, EVERYTHING)]
    for name in chosen:
        subsets = [subset._replace(parts=_joined(subset.parts, name)) for subset in subsets]
    by_name = data.train != EVERYTHING
    for depth in range(max(len(subset.parts) for subset in subsets)):
        families = _families(subsets, depth)
        parents = [
            parent
            for parent, siblings in families.items()
            if siblings.keys() & set(chosen) or (by_name and _are_splits(siblings, families))
        ]
        if parents and not (by_name and _lie_deeper(subsets, depth + 1)):
            found = {name for parent in parents for name in families[parent]}
            names = {name for name in found if name in chosen or (by_name and split_of(name))}
            nested = any(families[parents[0]].get(name) for name in names)
            if len(parents) == 1 and (nested or len(families) == 1):
                trained = any(name == data.train or split_of(name) == "train" for name in names)
                rest = None if by_name and (trained or data.train) else UNSPLIT
                return [_below_splits(subset, parents[0], names, rest) for subset in subsets]
            return [_around_splits(subset, depth, names) for subset in subsets]
    return list(subsets)


def _as_split_name(setting: str) -> str:
    return PureWindowsPath(setting).as_posix()


def _joined(parts: Parts, name: str) -> Parts:
    """A split that is given as `images/train` becomes one part."""
    wanted = tuple(name.split("/"))
    for start in range(len(parts)):
        if parts[start : start + len(wanted)] == wanted:
            return (*parts[:start], name, *parts[start + len(wanted) :])
    return parts


def _families(subsets: Sequence[Subset], depth: int) -> Mapping[Parts, Siblings]:
    families: dict[Parts, dict[str, bool]] = defaultdict(dict)
    for subset in subsets:
        if subset.images and len(subset.parts) > depth:
            siblings, name = families[subset.parts[:depth]], subset.parts[depth]
            siblings[name] = siblings.get(name, False) or len(subset.parts) > depth + 1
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


def _lie_deeper(subsets: Sequence[Subset], depth: int) -> bool:
    """In CLASS/SPLIT, a class may be named like a split too."""
    families = _families(subsets, depth)
    only_splits = all(len(names) > 1 and all(map(split_of, names)) for names in families.values())
    return only_splits and not all(split_of(parent[-1]) for parent in families)


def _below_splits(subset: Subset, parent: Parts, names: set[str], rest: str | None) -> Subset:
    """For SPLIT/CLASS, where the splits lie side by side in `parent`."""
    depth = len(parent)
    if subset.parts[:depth] != parent:
        return subset._replace(split=None)
    name, *inner = subset.parts[depth:] or [""]
    if name in names or (is_plain_split(name) and subset.folder.fault):
        return subset._replace(split=name, parts=tuple(inner))
    return subset._replace(split=rest, parts=subset.parts[depth:])


def _around_splits(subset: Subset, depth: int, names: set[str]) -> Subset:
    """For CLASS/SPLIT and DOMAIN/SPLIT/CLASS."""
    for index, name in enumerate(subset.parts[depth:], depth):
        if name in names:
            return subset._replace(
                split=name, parts=subset.parts[:index] + subset.parts[index + 1 :]
            )
    return subset


def training_split(names: Collection[str], data: Data) -> str:
    if data.train and data.train != EVERYTHING:
        return _called(data.train, names) or UNSPLIT
    free = [name for name in names if name not in (data.test, data.validation)]
    return UNSPLIT if data.train else next(iter(_ranked(free, "train")), UNSPLIT)


def choose_splits(subsets: Sequence[Subset], data: Data, survey: Survey) -> dict[str, Split]:
    """What each name in use serves for. A split of unlabelled images serves for nothing."""
    names = list(dict.fromkeys(s.split for s in subsets if s.split and s.images))
    labelled = list(
        dict.fromkeys(s.split for s in subsets if s.split and s.images and s.class_name)
    )
    settings: dict[Split, str | None]
    settings = {"train": data.train, "test": data.test, "validation": data.validation}
    for split, setting in settings.items():
        if setting not in (None, NONE, EVERYTHING) and not _called(setting or "", names):
            found = f"; it has {some(names)}" if names else ""
            survey.faults.append(f"data.{split} is {setting}, and it has no such split{found}")
    chosen = {split: _called(name, labelled) for split, name in settings.items() if name}
    for split in (split for split, setting in settings.items() if not setting):
        free = [name for name in labelled if name not in chosen.values()]
        candidates = _ranked(free, split)
        if split == "test" and not candidates:
            chosen[split] = next(iter(_ranked(free, "validation")), None)
        elif candidates:
            chosen[split] = candidates[0]
            if len(candidates) > 1 and (split != "validation" or data.validation_share):
                text = f"Several splits could be meant for {_PURPOSE[split]}."
                survey.ambiguities.append(
                    Ambiguity(text, _options(split, candidates, candidates[0]))
                )
    survey.split_names = {split: name for split in settings if (name := chosen.get(split))}
    if len(set(survey.split_names.values())) < len(survey.split_names):
        survey.faults.append("data.train, data.validation and data.test must name different splits")
    survey.ambiguities += _ambiguities_about_the_rest(subsets, labelled, data, survey)
    return {UNSPLIT: "train", **{name: split for split, name in survey.split_names.items()}}


def _called(setting: str, names: Collection[str]) -> str | None:
    """A list file's split also goes by its stem."""
    wanted = _as_split_name(setting)
    alike = (n for n in names if wanted.lower() in (n.lower(), PurePosixPath(n).stem.lower()))
    return wanted if wanted in names else next(alike, None)


def _ranked(names: Collection[str], split: Split) -> list[str]:
    roles = {name: role for name in names if (role := role_of(name)) and role.split == split}
    return sorted(roles, key=roles.__getitem__)


def _options(split: Split, names: Sequence[str], taken: str | None = None) -> list[Option]:
    return [
        Option(f"{_PURPOSE[split]} on {name}", {f"data.{split}": name}, name == taken)
        for name in names[:_MOST_OPTIONS]
    ]


def _ambiguities_about_the_rest(
    subsets: Sequence[Subset], labelled: Sequence[str], data: Data, survey: Survey
) -> list[Ambiguity]:
    """A split of an unknown name may be the missing one, or the splits may be classes."""
    train = survey.split_names.get("train")
    unknown = [n for n in labelled if n not in survey.split_names.values() and not split_of(n)]
    trained = class_names_of(s for s in subsets if s.split in (train, UNSPLIT))
    if not trained:
        text = "No split is named like one for training."
        return [Ambiguity(text, _options("train", unknown))] if unknown and not data.train else []
    beside = [s for s in subsets if s.split is None and s.images and s.parts]
    unknown += dict.fromkeys(s.parts[0] for s in beside if set(s.parts[1:]) & set(trained))
    test, options = survey.split_names.get("test"), []
    if train and not test and not data.test:
        options += _options("test", unknown)
    tested = class_names_of(s for s in subsets if s.split == test) if test else trained
    is_odd = len(trained) < 2 or not set(tested) & set(trained)
    is_odd |= bool(unknown and test and not is_plain_split(test))
    if train and not data.train and beside and (is_odd or not (test or data.test)):
        options.append(Option(f"{train} as a class like the others", {"data.train": EVERYTHING}))
    if not options:
        return []
    as_now: dict[str, Setting] = {"data.train": train or ""} if test else {"data.test": NONE}
    left_out = some(dict.fromkeys([*unknown, *(subset.parts[0] for subset in beside)]))
    kept = Option("leaving that out", as_now, taken=True)
    return [Ambiguity(f"Beside {train} there is also {left_out}.", [kept, *options])]
