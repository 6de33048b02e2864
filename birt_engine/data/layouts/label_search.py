"""Finding and reading label files: those that the keys name, and those near the images."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath

from birt_engine.common.text import at_most, some
from birt_engine.config.schema.data import Data
from birt_engine.data.cache.archives import local_file
from birt_engine.data.images.formats import ending
from birt_engine.data.layouts.image_index import ImageIndex
from birt_engine.data.layouts.label_file import (
    Annotation,
    LabelFile,
    Surroundings,
    UnusableLabelsError,
    sample_of,
)
from birt_engine.data.layouts.label_sets import LabelSet, label_set
from birt_engine.data.layouts.listing import Folder, Subset, class_names_of
from birt_engine.data.layouts.names import are_containers, split_of
from birt_engine.data.layouts.readers import Reader, all_readers
from birt_engine.data.layouts.table import Survey

_TABLES = (".csv", ".tsv", ".jsonl")
_OTHER_FORMATS = (".mat", ".ods", ".xls", ".xlsx")
_CLASS_FILES = "*.cls"  # other files beside each image are read only if a tool has written them
# The last are Pascal VOC's lists for single classes and for other tasks.
_NEVER_LABELS = re.compile(
    r"(submission|readme|licen[cs]e)[^/]*$|ImageSets/(?!Main/(train|val|test)\.txt)[^/]*/",
    re.IGNORECASE,
)
_LIKE_LABELS = re.compile(r"label|annot|meta|class|train", re.IGNORECASE)
_MOST_IN_A_FOLDER = 40  # of one ending; any more, and they are notes on single images
_MOST_JSON_BYTES = 50_000_000  # of a file that no key names
_MOST_EXPLAINED = 3


class LabelSearch:
    def __init__(
        self,
        subsets: Sequence[Subset],
        folders: Sequence[Folder],
        data: Data,
        survey: Survey,
        known_classes: Collection[str],
    ) -> None:
        self.data, self.survey, self.index = data, survey, ImageIndex(subsets, survey)
        others = [path for folder in folders for path in folder.others]
        self._around = Surroundings(
            data, self.index, others, {*known_classes, *class_names_of(subsets)}
        )
        self._nearby = _files_above_classes(subsets, folders)
        self._unusable: dict[str, str] = {}  # why, by the file's name

    @cached_property
    def _sidecars(self) -> dict[str, dict[str, str]]:
        """For a pattern such as `*.xml`, its files that are named after images, and these."""
        endings = {
            end for reader in all_readers() if reader.for_each_image for end in reader.endings
        }
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for path in self._around.other_files:
            if ending(path) in endings and (image := self.index.named_like(path)):
                found[f"*{ending(path)}"][path] = image
        return {pattern: paths for pattern, paths in found.items() if len(paths) > 1}

    def chosen(self) -> list[LabelSet] | None:
        """None if the keys name none. `train.txt` brings `test.txt` and `val.txt` with it."""
        data = self.data
        splits = [self._locate(name) for name in (data.train, data.validation, data.test) if name]
        paths = [*self._matching(data.labels), *filter(self._is_file, splits)]
        paths += [other for path in paths for other in _companions(path)]
        sets = list(self._read(dict.fromkeys(paths), is_chosen=True))
        self.survey.faults += [f"the label file {n} {why}" for n, why in self._unusable.items()]
        return sets if paths else None

    @cached_property
    def found(self) -> list[LabelSet]:
        """A tool's file for each image gives way to a table of classes, which someone has made."""
        sets = list(self._read(filter(self._may_hold_labels, self._nearby), is_chosen=False))
        has_classes = any(each.class_names and not each.files[0].may_lack_classes for each in sets)
        patterns = [p for p in self._sidecars if p == _CLASS_FILES or not has_classes]
        return [*sets, *self._read(patterns, is_chosen=False)]

    def _may_hold_labels(self, path: str) -> bool:
        is_sidecar = path in self._sidecars.get(f"*{ending(path)}", {})
        if is_sidecar or not _readers_of(path) or _NEVER_LABELS.search(path.replace(os.sep, "/")):
            return False
        file = local_file(path)
        if (
            ending(path) == ".json"
            and os.path.isfile(file)
            and os.path.getsize(file) > _MOST_JSON_BYTES
        ):
            name = self.survey.relative(path)
            self.survey.warnings.append(f"{name} is large, so it is read only as data.labels.")
            return False
        return True

    def explain_unused(self, pattern: str = "", classless: Iterable[LabelSet] = ()) -> None:
        """Warn of the files, with names like this, that might have held what the data lacks."""
        causes = {
            f"The {files[1:]} file beside each image": f"is read only with data.labels='{files}'"
            for files in sorted(self._sidecars.keys() - {each.name for each in self.found})
        }
        for each in classless:
            if columns := some(each.files[0].unused_columns):
                causes[each.name] = (
                    f"has no column like a class; data.label_column can name {columns}"
                )
            elif each.warnings:
                self.survey.warnings += each.warnings
            elif ending(each.name) in _TABLES:
                causes[each.name] = "has nothing but the images' names"
        for name in map(self.survey.relative, self._nearby):
            if ending(name) in _OTHER_FORMATS:
                self._unusable[name] = "has a format that is not read; save it as CSV"
        causes |= self._unusable
        names = [name for name in causes if re.search(pattern, name, re.IGNORECASE)]
        self.survey.warnings += [_no_labels(name, causes[name]) for name in names[:_MOST_EXPLAINED]]

    def _read(self, paths: Iterable[str], is_chosen: bool) -> Iterator[LabelSet]:
        damaged = []
        for path in paths:
            name = path if path in self._sidecars else self.survey.relative(path)
            try:
                if path in self._sidecars:
                    yield from self._read_sidecars(path, is_chosen or path == _CLASS_FILES)
                else:
                    yield self._read_file(LabelFile(path, name, self._around))
            except UnusableLabelsError as error:
                is_structured = ending(path) in (".json", ".xml")
                is_likely = ending(path) in _TABLES or (is_structured and _LIKE_LABELS.search(name))
                if not is_chosen and is_likely and error.__cause__:
                    damaged.append(_no_labels(name, error))
                else:
                    self._unusable[name] = str(error)
        self.survey.warnings += at_most(damaged, "file")

    def _read_file(self, file: LabelFile) -> LabelSet:
        """A file with an unknown ending is read as text."""
        for reader in _readers_of(file.path) or _readers_of(".txt"):
            if annotations := _annotations(reader, file):
                return label_set(file.name, reader, [file], annotations)
        raise UnusableLabelsError("is in none of the formats that are read")

    def _read_sidecars(self, pattern: str, takes_any: bool) -> Iterator[LabelSet]:
        """By the first reader that finds a class in a sample of them."""
        paths = list(self._sidecars[pattern])
        for reader in _readers_of(pattern, for_each_image=True):
            if takes_any or not reader.is_general:
                sample = self._read_each(pattern, sample_of(paths), reader)
                if sample.class_names or (reader.is_general and takes_any):
                    yield (
                        sample
                        if len(sample.files) == len(paths)
                        else self._read_each(pattern, paths, reader)
                    )
                    return
        if takes_any:
            raise UnusableLabelsError("is in none of the formats that are read")

    def _read_each(self, pattern: str, paths: Sequence[str], reader: Reader) -> LabelSet:
        files, annotations, damaged = [], [], []
        for path in paths:
            file = LabelFile(
                path, os.path.basename(path), self._around, self._sidecars[pattern][path]
            )
            try:
                annotations += _annotations(reader, file)
            except UnusableLabelsError as error:
                damaged.append(_no_labels(self.survey.relative(path), error))
            files.append(replace(file))  # without the contents that it has read
        found = label_set(pattern, reader, files, annotations)
        found.warnings += at_most(damaged, "file")
        return found

    def _matching(self, pattern: str | None) -> list[str]:
        if pattern is None:
            return []
        if pattern in self._sidecars:
            return [pattern]
        matches = [p for p in self._nearby if "*" in pattern and PurePath(p).match(pattern)]
        return matches or [self._locate(pattern)]

    def _locate(self, name: str) -> str:
        """In data.path, or inside the folder that wraps everything, or beside the archive."""
        survey = self.survey
        places = [survey.root, *map(os.path.dirname, self._nearby)]
        if os.path.isfile(survey.path):
            places.append(os.path.dirname(survey.path))
        paths = [os.path.normpath(os.path.join(each, os.path.expanduser(name))) for each in places]
        return next(filter(self._is_file, paths), paths[0])

    def _is_file(self, path: str) -> bool:
        return os.path.isfile(path) or path in self._around.other_files


def _readers_of(path: str, for_each_image: bool = False) -> list[Reader]:
    return [
        r for r in all_readers() if ending(path) in r.endings and r.for_each_image == for_each_image
    ]


def _annotations(reader: Reader, file: LabelFile) -> list[Annotation]:
    """A reader may take its format's keys and types for granted."""
    try:
        annotations = list(reader.read(file))
        if not all(
            isinstance(text, str) for each in annotations for text in (each.image, *each.classes)
        ):
            raise TypeError("a name is not text")
    except RecursionError:
        raise UnusableLabelsError("is nested too deeply") from None
    except (LookupError, TypeError, AttributeError) as error:
        raise UnusableLabelsError(f"is not as {reader.name} writes it ({error!r})") from error
    return annotations


def _no_labels(name: str, cause: object) -> str:
    return f"{name} gives no labels or splits, as it {cause}."


def _files_above_classes(subsets: Sequence[Subset], folders: Sequence[Folder]) -> list[str]:
    classed = [s for s in subsets if s.images and s.class_name and s.split is not None]
    if len(classed) > 1 and not are_containers(class_names_of(classed)):
        deepest = max(min(len(subset.folder.parts) for subset in classed) - 1, 1)
        folders = [folder for folder in folders if len(folder.parts) <= deepest]
    paths = []
    for folder in folders:
        counts = Counter(map(ending, folder.others))
        paths += [path for path in folder.others if counts[ending(path)] <= _MOST_IN_A_FOLDER]
    return paths


def _companions(path: str) -> list[str]:
    """The files beside it whose names differ from its own only in the split."""

    def without_split(name: str) -> str:
        return re.sub(r"[A-Za-z]+", lambda word: "*" if split_of(word[0]) else word[0], name)

    folder, name = os.path.split(path)
    if not (split_of(name) and os.path.isfile(file := local_file(path))):
        return []
    others = sorted(os.listdir(os.path.dirname(file)))
    return [os.path.join(folder, o) for o in others if without_split(o) == without_split(name)]
