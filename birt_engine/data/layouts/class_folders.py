"""Classes and domains from the names of folders, or of the files themselves."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby

from birt_engine.common.text import counted, some
from birt_engine.config.schema.data import Data
from birt_engine.data.layouts.listing import UNSPLIT, Parts, Subset, images_of
from birt_engine.data.layouts.names import (
    EVERYTHING,
    UNLABELLED,
    are_containers,
    is_plain_split,
    plain_number,
    readable,
    split_of,
    tidy,
)
from birt_engine.data.layouts.table import Ambiguity, Option, Setting, Survey

_BLAND = {"all", "data", "image", "images", "img", "imgs", "jpg", "jpegimages", "pictures", "png"}
_NO_CLASS = {"unknown", "unlabeled", "unlabelled"}
_MOSTLY = 0.95
_NUMBERING = re.compile(r"[\W_]*\d[\d\W_]*$")
_NAME_END = "-!-"  # between a class and a number, so that the class may end in a digit itself


def unwrap(subsets: Sequence[Subset], train: str) -> list[Subset]:
    """Drops the folder names that tell nothing: those around all classes, or inside every one.

    Training's folders go first, as they tell a wrapper from a split's only class.
    """
    by_split: dict[str | None, list[Subset]] = defaultdict(list)
    for subset in subsets:
        by_split[subset.split].append(subset)
    beside = by_split.pop(None, [])
    unwrapped = _unwrap_split(by_split.pop(train, []), set())
    known = {subset.parts[0] for subset in unwrapped if subset.parts and subset.split is not None}
    for split, members in by_split.items():
        members = _unwrap_split(members, known)
        names = {subset.parts for subset in members if subset.images}
        if len(names) == 1 and len(only := names.pop()) == 1 and only[0] not in known:
            name = only[0]
            if name == split or is_plain_split(name) or name.lower() in _BLAND | _NO_CLASS:
                members = [subset._replace(parts=()) for subset in members]
        unwrapped += members
    return unwrapped + beside


def _unwrap_split(subsets: list[Subset], known: Collection[str]) -> list[Subset]:
    beside = []
    while (wrapper := _wrapper_of(subsets)) and wrapper not in known:
        beside += [s._replace(split=None) for s in subsets if s.parts[:1] != (wrapper,)]
        subsets = [s._replace(parts=s.parts[1:]) for s in subsets if s.parts[:1] == (wrapper,)]
    ends = {s.parts[-1] if len(s.parts) > 1 else None for s in subsets if s.images and s.parts}
    if len(ends) == 1 and (end := ends.pop()) and end.lower() in _BLAND:
        subsets = [s._replace(parts=s.parts[:-1]) if len(s.parts) > 1 else s for s in subsets]
    return [s._replace(parts=tuple(name for name, _ in groupby(s.parts))) for s in subsets] + beside


def _wrapper_of(subsets: Sequence[Subset]) -> str | None:
    """The only folder with images, if most of them are in further folders."""
    filled = [subset for subset in subsets if subset.images]
    tops = {subset.parts[0] for subset in filled if subset.parts}
    deeper = images_of(subset for subset in filled if len(subset.parts) > 1)
    return tops.pop() if len(tops) == 1 and 2 * len(deeper) > len(images_of(filled)) else None


def with_evident_classes(subsets: Sequence[Subset], data: Data) -> Data:
    """Loose files that all mark where their class ends need no `data.classes=filename`."""
    if data.classes or data.labels:
        return data
    is_marked = (_NAME_END in os.path.basename(image) for s in subsets for image in s.images)
    if len({subset.parts for subset in subsets}) == 1 and all(is_marked):
        return data.model_copy(update={"classes": "filename"})
    return data


def name_classes(subsets: Sequence[Subset], data: Data) -> list[Subset]:
    named = []
    for subset in subsets:
        if data.scenario == "domains" and subset.split is not None:
            subset = _with_domain(subset, data.domain_level - 1)
        if data.classes == "filename":
            named += _by_file_name(subset)
        else:
            name = _class_name(subset.parts, data.classes)
            is_mark = UNLABELLED.fullmatch(name or "") and f"!{name}/" not in (data.exclude or [])
            named.append(subset._replace(class_name=None if is_mark else name))
    return named


def _with_domain(subset: Subset, index: int) -> Subset:
    parts = subset.parts
    if len(parts) <= index:
        return subset
    rest = parts[:index] + parts[index + 1 :]
    is_wrapped = len(rest) > 1 and rest[0].lower() in _BLAND  # DOMAIN/images/CLASS
    return subset._replace(domain=tidy(parts[index]), parts=rest[is_wrapped:])


def _class_name(parts: Parts, level: str | int | None) -> str | None:
    if not parts:
        return None
    if level == "path":
        return tidy("/".join(parts))
    depth = level if isinstance(level, int) else len(parts) if level == "leaf" else 1
    return tidy(parts[:depth][-1])


def _by_file_name(subset: Subset) -> list[Subset]:
    by_name = defaultdict(list)
    for image in subset.images:
        by_name[_unnumbered(image)].append(image)
    return [subset._replace(images=images, class_name=name) for name, images in by_name.items()]


def _unnumbered(image: str) -> str | None:
    """`cat.12.jpg`, `cat_12.jpg` and `cat (12).jpg` are all `cat`."""
    stem = os.path.splitext(os.path.basename(image))[0]
    name, mark, _ = stem.partition(_NAME_END)
    return tidy(readable(name if mark else _NUMBERING.sub("", stem))) or None


def join_spellings(subsets: Sequence[Subset], train: str, survey: Survey) -> list[Subset]:
    """The folder `00007` and the label `7` are one class, spelt as most training images have it."""
    trained: dict[str, Counter[str]] = defaultdict(Counter)
    for subset in subsets:
        if name := subset.class_name:
            is_trained = subset.split in (train, UNSPLIT)
            trained[plain_number(name)][name] += len(subset.images) if is_trained else 0
    twice = [spellings for spellings in trained.values() if len(spellings) > 1]
    if not twice:
        return list(subsets)
    pairs = some(" = ".join(spellings) for spellings in twice)
    is_surprising = any(len(+spellings) > 1 for spellings in twice)  # within the training images
    (survey.warnings if is_surprising else survey.notes).append(
        f"One number in two spellings is read as one class: {pairs}."
    )
    chosen = {name: spellings.most_common(1)[0][0] for spellings in twice for name in spellings}
    return [s._replace(class_name=chosen.get(s.class_name or "", s.class_name)) for s in subsets]


def folder_ambiguities(trained: Sequence[Subset], data: Data) -> Iterator[Ambiguity]:
    """Other ways to read the training folders than the one that `data` asks for."""
    places = list(
        dict.fromkeys(subset.parts for subset in trained if subset.images and subset.parts)
    )
    names = _names(places, data.classes)
    if data.classes is None and any(len(parts) > 1 for parts in places):
        yield _nesting(places, data)
    if data.classes == "leaf" and (repeated := _repeated_leaves(places)) and not _is_grid(places):
        text = f"Folders of the same name were merged: {some(repeated)}."
        merged = _option(places, max(map(len, places)), taken=True)
        yield Ambiguity(text, [merged, _option(places, "path")])
    if data.classes is None:
        unclassed = [s for s in trained if len(names) < 2 or are_containers(s.parts)]
        if 2 * len(images := images_of(unclassed)) > len(images_of(trained)):
            yield from _names_of_files(images, names)
        if len(names) > 1 and are_containers(names) and not data.train:
            text = "No label file was found, and the folders' names do not look like classes."
            yield Ambiguity(text, [_option(places, "top", taken=True)])
    suspects = [name for name in names if is_plain_split(name) and split_of(name) != "train"]
    if suspects and len(names) > 1 and not data.train and not any(s.split for s in trained):
        name = suspects[0]
        kept = Option("a class", {"data.train": EVERYTHING}, taken=True)
        as_split = Option("a split", {"data.test": name})
        yield Ambiguity(f"The folder {name} is named like a split.", [kept, as_split])


def _names(places: Iterable[Parts], level: str | int | None) -> list[str]:
    return list(dict.fromkeys(name for parts in places if (name := _class_name(parts, level))))


def _option(places: Sequence[Parts], level: str | int, taken: bool = False) -> Option:
    names = _names(places, level)
    return Option(f"{counted(len(names), 'class')}: {some(names)}", {"data.classes": level}, taken)


def _repeated_leaves(places: Iterable[Parts]) -> list[str]:
    return [name for name, count in Counter(tidy(p[-1]) for p in places).items() if count > 1]


def _is_grid(places: Sequence[Parts]) -> bool:
    """Whether the same subfolders are in every folder, as classes are in domains."""
    return len(places) == len({parts[:-1] for parts in places}) * len(_names(places, "leaf"))


def _nesting(places: Sequence[Parts], data: Data) -> Ambiguity:
    tops, leaves = _names(places, "top"), _names(places, "leaf")
    options = [_option(places, "top", taken=True), _option(places, "leaf")]
    if 2 * len(_repeated_leaves(places)) <= len(leaves):
        if len(tops) < len(_names(places, 2)) < len(leaves):
            options.append(_option(places, 2))
        return Ambiguity("The class folders have subfolders, which were merged.", options)
    if data.scenario != "domains":
        tasks = f"{len(tops)} domains of {counted(len(leaves), 'class')}, a task each"
        options.append(Option(tasks, {"data.scenario": "domains"}))
    if len(tops) == 2 and not data.train and not data.test:
        for train, test in (tops, tops[::-1]):
            splits: dict[str, Setting] = {"data.train": train, "data.test": test}
            options.append(Option(f"training on {train} and testing on {test}", splits))
    return Ambiguity("The class folders have the same subfolders, which were merged.", options)


def _names_of_files(images: Sequence[str], folders: Sequence[str]) -> Iterator[Ambiguity]:
    counts = Counter(_unnumbered(image) for image in images)
    recurring = sum(count for name, count in counts.items() if name and count > 1)
    if len(counts) > 1 and counts.keys() != set(folders) and recurring > _MOSTLY * len(images):
        classes = f"{len(counts):,} classes: {some(map(str, counts))}"
        by_folder = Option("the folders' names", {"data.classes": "top"}, taken=True)
        options = [by_folder, Option(classes, {"data.classes": "filename"})]
        yield Ambiguity("The files' names may hold their classes.", options)
