"""From a reader's annotations to one label for each image that they name."""

import ast
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, NamedTuple

from birt_engine.common.text import counted, encodable, some
from birt_engine.data.layouts.label_file import Annotation, LabelFile
from birt_engine.data.layouts.names import NO_VALUE, plain_number, split_of, tidy
from birt_engine.data.layouts.readers import Reader

_PLACEHOLDER = re.compile(r"-(1|9+|100)")  # numbers that stand for no label


class Label(NamedTuple):
    class_name: str | None
    split: str | None
    domain: str | None
    group: str | None


@dataclass(eq=False)
class LabelSet:
    """What a label file says, or all the files of one format where each image has its own."""

    name: str  # as data.labels would give it
    reader: Reader
    files: list[LabelFile]
    labels: dict[str, Label] = field(default_factory=dict)  # by image
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def class_names(self) -> set[str]:
        return {label.class_name for label in self.labels.values() if label.class_name}

    def warn(self, text: str, images: Sequence[str]) -> None:
        """`text` has {} where the count of the images goes."""
        if images:
            said = text.format(counted(len(images), "image"))
            self.warnings.append(f"{self.name} {said}: {some(images)}.")


def label_set(
    name: str, reader: Reader, files: list[LabelFile], annotations: Sequence[Annotation]
) -> LabelSet:
    """An image has a class if all that is said of it names that one class."""
    found = LabelSet(name, reader, files)
    found.warnings += [warning for file in files for warning in file.warnings][:1]
    classes_of = _classes_by_text(
        Counter(text for each in annotations for text in each.classes), found
    )
    cancelled, several, contradicted = [], [], []
    for image, own in _by_image(annotations, found).items():
        classes = list({c: None for each in own for text in each.classes for c in classes_of[text]})
        first, *others = own
        if any(each.split != first.split for each in others):
            contradicted.append(first.image)
        if len(classes) > 1:
            several.append(f"{os.path.basename(image)} ({' + '.join(classes)})")
        elif first.is_cancelled and not classes:
            cancelled.append(os.path.basename(image))
        class_name, domain = classes[0] if len(classes) == 1 else None, first.domain
        found.labels[image] = Label(class_name, first.split, domain and tidy(domain), first.group)
    if contradicted:
        found.faults.append(f"{name} gives more than one split to {some(contradicted)}")
    found.warn("gives several classes, and so none, to {}", several)
    found.warn("has only cancelled annotations for {}", cancelled)
    return found


def _by_image(annotations: Sequence[Annotation], found: LabelSet) -> dict[str, list[Annotation]]:
    file, by_image = found.files[0], defaultdict(list)
    index, file_name = file.index, PurePath(found.name).name
    # Where some paths fit as they are, the others are of images that are missing.
    find = index.find if any(index.find(each.image) for each in annotations) else index.find_by_end
    missing, ambiguous = [], []
    for each in annotations:
        if len(images := find(each.image)) > 1:
            images = index.likeliest(
                images, file.path, split_of(each.split or file_name) or "train"
            )
        if len(images) > 1:
            ambiguous.append(each.image)
        elif not images and each.image:
            missing.append(each.image)
        elif images and images[0] in index.subset_of:  # or data.exclude has left it out
            by_image[images[0]].append(each)
    if ambiguous:
        cause = "as several images are so named"
        found.faults.append(f"{found.name} must give the folder of {some(ambiguous)}, {cause}")
    found.warn("names {} that cannot be found", missing)
    return by_image


def _classes_by_text(texts: Counter[str], found: LabelSet) -> dict[str, list[str]]:
    """The classes that each label stands for: none if it marks a gap, and several if it lists."""
    marks = {text for text in texts if NO_VALUE.fullmatch(text.strip())}
    numbers = {plain_number(text) for text in texts if text not in marks} - {""}
    negative = [number for number in numbers if number.startswith("-")]
    if len(negative) == 1 and _PLACEHOLDER.fullmatch(negative[0]) and len(numbers) > 2:
        marks |= {text for text in texts if plain_number(text) in negative}
    if marks:
        found.warnings.append(
            f"In {found.name}, each of these is taken to mean no class: {some(sorted(marks))}. "
            "If one is a class, give it another name there."
        )
    plain = {text.strip() for text in texts}
    is_typed = found.reader.is_general  # a tool's export has each class apart
    classes = {
        text: [] if text in marks else _listed(text.strip(), plain) if is_typed else [text.strip()]
        for text in texts
    }
    names = _names_of_numbers({c for own in classes.values() for c in own if c}, found)
    if is_typed:
        names |= _usual_spellings(
            [c for text, _ in texts.most_common() for c in classes[text]], found
        )
    return {text: [_valid(names.get(c, c)) for c in own if c] for text, own in classes.items()}


def _usual_spellings(names: Sequence[str], found: LabelSet) -> dict[str, str]:
    """`ANT` and `ant.` are typed forms of `ant`, if that comes first. `A` and `a` stay apart."""

    def plain(name: str) -> str:
        name = unicodedata.normalize("NFKC", name).rstrip(".")
        return re.sub(r"[^\W\d_]{3,}", lambda word: word[0].casefold(), " ".join(name.split()))

    usual: dict[str, str] = {}
    slips = {n: first for n in names if (first := usual.setdefault(plain(n), n)) != n}
    if pairs := some(f"{slip} = {name}" for slip, name in slips.items()):
        found.warnings.append(f"In {found.name}, two spellings are read as one class: {pairs}.")
    return slips


def _valid(name: str) -> str:
    """JSON can spell half of a character, which no file or terminal takes."""
    return tidy(encodable(name))


def _listed(text: str, others: Collection[str]) -> list[str]:
    """`['ant', 'bee']` and `ant;bee` are lists. `ant bee` is one if both occur alone too."""
    if text.startswith(("[", "{", "(")):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError):
            return list(_names_in(ast.literal_eval(re.sub(r":\s*(true|false|null)", ":0", text))))
    if len(parts := re.split(r"\s*[;|]\s*", text)) > 1:
        return parts
    for separator in (r"\s*[,+/&]\s*", r"\s+"):
        if len(parts := re.split(separator, text)) > 1 and all(p in others for p in parts if p):
            return parts if all(parts) else [text]
    return [text]


def _names_in(value: Any) -> Iterable[str]:
    """In a cell that holds Python or JSON, as pandas and Label Studio write."""
    if isinstance(value, dict):
        value = [item for key, item in value.items() if re.search(r"(labels?|choices)$", key)]
    if isinstance(value, list | tuple | set):
        return (name for item in value for name in _names_in(item))
    return [str(value)]


def _names_of_numbers(classes: Collection[str], found: LabelSet) -> dict[str, str]:
    """If the classes are numbers, and a list of names has them all."""
    numbers = {name: plain_number(name) for name in classes}
    file = found.files[0]
    if not (found.reader.is_general and numbers and all(map(str.isdecimal, numbers.values()))):
        return {}
    names = file.class_list
    if not names.keys() >= set(numbers.values()):  # they may count from 1
        names = {str(int(number) + 1): name for number, name in names.items()}
    if not names.keys() >= set(numbers.values()):
        return {}
    named = {name: file.named(number, names) for name, number in sorted(numbers.items())}
    if pairs := some(f"{name} = {new}" for name, new in named.items() if new != numbers[name]):
        found.notes.append(f"The numbers in {found.name} stand for listed classes: {pairs}.")
    return {name: new for name, new in named.items() if new != numbers[name]}
