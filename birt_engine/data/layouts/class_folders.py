"""Classes and domains from the names of folders, or of the files themselves."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from birt_engine.config.schema.data import Data
from birt_engine.data.layouts.groups import Group, images_of
from birt_engine.data.layouts.listing import Parts
from birt_engine.data.layouts.split_names import EVERYTHING, is_plain_split, split_of
from birt_engine.data.layouts.table import Doubt, Reading, Setting, counted, readable, some
from birt_engine.data.layouts.wrappers import BLAND

_NUMBERING = re.compile(r"[\W_]*\d[\d\W_]*$")
_NAME_END = "-!-"  # between a class and a number, so that the class may end in a digit itself


def tidy(name: str) -> str:
    """macOS spells `é` with two code points, and other systems with one."""
    return unicodedata.normalize("NFC", name)


def with_evident_classes(groups: Sequence[Group], data: Data) -> Data:
    """Loose files that all mark where their class ends need no `data.classes=filename`."""
    if data.reading < 3 or data.classes or data.labels:
        return data
    is_marked = (_NAME_END in os.path.basename(image) for g in groups for image in g.images)
    if len({group.parts for group in groups}) == 1 and all(is_marked):
        return data.model_copy(update={"classes": "filename"})
    return data


def name_classes(groups: Sequence[Group], data: Data) -> list[Group]:
    named = []
    for group in groups:
        if data.scenario == "domains" and group.split is not None:
            group = _with_domain(group, data.domain_level - 1)
        if data.classes == "filename":
            named += _by_file_name(group, data)
        else:
            named.append(group._replace(class_name=_class_name(group.parts, data.classes)))
    return named


def _with_domain(group: Group, index: int) -> Group:
    parts = group.parts
    if len(parts) <= index:
        return group
    rest = parts[:index] + parts[index + 1 :]
    is_wrapped = len(rest) > 1 and rest[0].lower() in BLAND  # DOMAIN/images/CLASS
    return group._replace(domain=tidy(parts[index]), parts=rest[is_wrapped:])


def _class_name(parts: Parts, level: str | int | None) -> str | None:
    if not parts:
        return None
    if level == "path":
        return tidy("/".join(parts))
    depth = level if isinstance(level, int) else len(parts) if level == "leaf" else 1
    return tidy(parts[:depth][-1])


def _by_file_name(group: Group, data: Data) -> list[Group]:
    by_name = defaultdict(list)
    for image in group.images:
        by_name[_unnumbered(image, data)].append(image)
    return [group._replace(images=images, class_name=name) for name, images in by_name.items()]


def _unnumbered(image: str, data: Data) -> str | None:
    """`cat.12.jpg`, `cat_12.jpg` and `cat (12).jpg` are all `cat`."""
    stem = os.path.splitext(os.path.basename(image))[0]
    name, mark, _ = stem.partition(_NAME_END)
    return tidy(readable(name if mark and data.reading > 2 else _NUMBERING.sub("", stem))) or None


def folder_doubts(trained: Sequence[Group], data: Data) -> Iterator[Doubt]:
    """Other readings of the training folders than the one that `data` asks for."""
    places = list(dict.fromkeys(group.parts for group in trained if group.images and group.parts))
    names = _names(places, data.classes)
    if data.classes is None and any(len(parts) > 1 for parts in places):
        yield _nesting(places, data)
    if data.classes == "leaf" and (repeated := _repeated_leaves(places)) and not _is_grid(places):
        text = f"Folders of the same name were merged: {some(repeated)}."
        merged = _reading(places, max(map(len, places)), taken=True)
        yield Doubt(text, [merged, _reading(places, "path")])
    if data.classes is None and len(names) < 2:
        yield from _names_of_files(images_of(trained), data)
    suspects = [name for name in names if is_plain_split(name) and split_of(name) != "train"]
    if suspects and len(names) > 1 and not data.train and not any(g.split for g in trained):
        name = suspects[0]
        kept = Reading("a class", {"data.train": EVERYTHING}, taken=True)
        as_split = Reading("a split", {"data.test": name})
        yield Doubt(f"The folder {name} is named like a split.", [kept, as_split])


def _names(places: Iterable[Parts], level: str | int | None) -> list[str]:
    return list(dict.fromkeys(name for parts in places if (name := _class_name(parts, level))))


def _reading(places: Sequence[Parts], level: str | int, taken: bool = False) -> Reading:
    names = _names(places, level)
    return Reading(f"{counted(len(names), 'class')}: {some(names)}", {"data.classes": level}, taken)


def _repeated_leaves(places: Iterable[Parts]) -> list[str]:
    return [name for name, count in Counter(tidy(p[-1]) for p in places).items() if count > 1]


def _is_grid(places: Sequence[Parts]) -> bool:
    """Whether the same subfolders are in every folder, as classes are in domains."""
    return len(places) == len({parts[:-1] for parts in places}) * len(_names(places, "leaf"))


def _nesting(places: Sequence[Parts], data: Data) -> Doubt:
    tops, leaves = _names(places, "top"), _names(places, "leaf")
    readings = [_reading(places, "top", taken=True), _reading(places, "leaf")]
    if 2 * len(_repeated_leaves(places)) <= len(leaves):
        if len(tops) < len(_names(places, 2)) < len(leaves):
            readings.append(_reading(places, 2))
        return Doubt("The class folders have subfolders, which were merged.", readings)
    if data.scenario != "domains":
        tasks = f"{len(tops)} domains of {counted(len(leaves), 'class')}, a task each"
        readings.append(Reading(tasks, {"data.scenario": "domains"}))
    if len(tops) == 2 and not data.train and not data.test:
        for train, test in (tops, tops[::-1]):
            splits: dict[str, Setting] = {"data.train": train, "data.test": test}
            readings.append(Reading(f"training on {train} and testing on {test}", splits))
    return Doubt("The class folders have the same subfolders, which were merged.", readings)


def _names_of_files(images: Sequence[str], data: Data) -> Iterator[Doubt]:
    counts = Counter(_unnumbered(image, data) for image in images)
    if len(counts) > 1 and None not in counts and min(counts.values()) > 1:
        classes = f"{len(counts):,} classes: {some(map(str, counts))}"
        by_folder = Reading("one class", {"data.classes": "top"}, taken=True)
        readings = [by_folder, Reading(classes, {"data.classes": "filename"})]
        yield Doubt("The files' names may hold their classes.", readings)
