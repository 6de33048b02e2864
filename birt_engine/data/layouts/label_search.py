"""Finding label files: those that the keys name, and those that lie near the images."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePath

from birt_engine.config.schema.data import Data
from birt_engine.data.images.formats import ending
from birt_engine.data.layouts.groups import Group
from birt_engine.data.layouts.image_index import ImageIndex
from birt_engine.data.layouts.json_sheets import JSON_ENDINGS
from birt_engine.data.layouts.label_files import LabelFile, read_label_file, read_sidecars
from birt_engine.data.layouts.listing import Folder
from birt_engine.data.layouts.sheets import UnusableLabelsError
from birt_engine.data.layouts.split_names import split_of
from birt_engine.data.layouts.table import Survey, at_most, some

_TABLES = (".csv", ".tsv")
_LISTS = (".txt", ".lst", ".list")
_OTHER_FORMATS = (".mat", ".ods", ".parquet", ".xls", ".xlsx")
_CLASS_SIDECARS = "*.cls"  # files beside each image, as `1.cls` is beside `1.jpg`
_SIDECARS = (".cls", ".txt", ".json")
_NEVER_LABELS = re.compile(r"submission|readme|licen[cs]e", re.IGNORECASE)
_LIKE_LABELS = re.compile(r"label|annot|meta|class|train", re.IGNORECASE)
_MOST_IN_A_FOLDER = 40  # any more, and they are notes on single images
_MOST_JSON_BYTES = 50_000_000  # of a file that no key names
_MOST_EXPLAINED = 3


class LabelSearch:
    def __init__(
        self, groups: Sequence[Group], folders: Sequence[Folder], data: Data, survey: Survey
    ) -> None:
        self.data, self.survey, self._folders = data, survey, folders
        self.index = ImageIndex(groups, survey, matches_ends=data.reading > 2)
        self._nearby = _files_above_classes(groups, folders)
        self._unusable: dict[str, str] = {}  # why, by the file's name

    @cached_property
    def _sidecars(self) -> dict[str, dict[str, str]]:
        """For a pattern such as `*.cls`, each image's file of that ending."""
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for folder in self._folders if self.data.reading > 2 else []:
            if paths := [path for path in folder.others if ending(path) in _SIDECARS]:
                images = {os.path.splitext(image)[0]: image for image in folder.images}
                for path in paths:
                    if image := images.get(os.path.splitext(path)[0]):
                        found[f"*{ending(path)}"][image] = path
        return {pattern: paths for pattern, paths in found.items() if len(paths) > 1}

    def chosen(self) -> list[LabelFile] | None:
        """None if the keys name none. `train.txt` brings `test.txt` and `val.txt` with it."""
        data = self.data
        splits = [self._locate(name) for name in (data.train, data.validation, data.test) if name]
        paths = [*self._matching(data.labels), *filter(os.path.isfile, splits)]
        paths += [str(other) for path in paths for other in _companions(Path(path))]
        files = list(self._read(dict.fromkeys(paths)))
        self.survey.faults += [f"the label file {n} {why}" for n, why in self._unusable.items()]
        return files if paths else None

    def found(self) -> list[LabelFile]:
        paths = [path for path in self._nearby if self._may_hold_labels(path)]
        paths += [_CLASS_SIDECARS] * (_CLASS_SIDECARS in self._sidecars)
        unreadable: list[str] = []
        files = list(self._read(paths, unreadable))
        self.survey.warnings += at_most(unreadable, "file")
        return files

    def _may_hold_labels(self, path: str) -> bool:
        if _NEVER_LABELS.search(PurePath(path).name):
            return False
        if ending(path) not in JSON_ENDINGS or self.data.reading < 3:
            return ending(path) in _TABLES + _LISTS
        if os.path.isfile(path) and os.path.getsize(path) > _MOST_JSON_BYTES:
            name = self.survey.relative(path)
            self.survey.warnings.append(f"{name} is large, so it is read only as data.labels.")
            return False
        return path not in self._sidecars.get("*.json", {}).values()

    def explain_unused(self, pattern: str = "", classless: Iterable[LabelFile] = ()) -> None:
        """Warn of the files, with names like this, that might have held what the data lacks."""
        causes = {
            f"The {files[1:]} file beside each image": f"is read only with data.labels='{files}'"
            for files in sorted(self._sidecars.keys() - {_CLASS_SIDECARS})
        }
        for file in classless:
            if columns := some(file.unused_columns):
                causes[file.name] = (
                    f"has no column like a class; data.label_column can name {columns}"
                )
            elif ending(file.name) in _TABLES:
                causes[file.name] = "has nothing but the images' names"
        for name in map(self.survey.relative, self._nearby):
            if ending(name) in _OTHER_FORMATS:
                self._unusable[name] = "is not a CSV, TSV, JSON or list file"
        causes |= self._unusable
        names = [name for name in causes if re.search(pattern, name, re.IGNORECASE)]
        self.survey.warnings += [_no_labels(name, causes[name]) for name in names[:_MOST_EXPLAINED]]

    def _read(
        self, paths: Iterable[str], unreadable: list[str] | None = None
    ) -> Iterator[LabelFile]:
        """`unreadable` gains a warning for each damaged file that may well hold labels."""
        for path in paths:
            name = path if path in self._sidecars else self.survey.relative(path)
            try:
                if path in self._sidecars:
                    yield read_sidecars(self._sidecars[path], name, self.index, self.data)
                else:
                    yield read_label_file(path, name, self.index, self.data)
            except RecursionError:
                self._unusable[name] = "is nested too deeply"
            except UnusableLabelsError as error:
                is_likely = ending(path) in (*_TABLES, ".jsonl") or (
                    ending(path) in JSON_ENDINGS and _LIKE_LABELS.search(name)
                )
                if unreadable is not None and is_likely and error.__cause__:
                    unreadable.append(_no_labels(name, error))
                else:
                    self._unusable[name] = str(error)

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
        if survey.root != survey.path:
            places.append(os.path.dirname(survey.path))
        paths = [os.path.normpath(os.path.join(each, os.path.expanduser(name))) for each in places]
        return next(filter(os.path.exists, paths), paths[0])


def _no_labels(name: str, cause: object) -> str:
    return f"{name} gives no labels or splits, as it {cause}."


def _files_above_classes(groups: Sequence[Group], folders: Sequence[Folder]) -> list[str]:
    classed = [g for g in groups if g.images and g.class_name and g.split is not None]
    if len(classed) > 1:
        deepest = max(min(len(group.folder.parts) for group in classed) - 1, 1)
        folders = [folder for folder in folders if len(folder.parts) <= deepest]
    return [
        path for each in folders if len(each.others) <= _MOST_IN_A_FOLDER for path in each.others
    ]


def _companions(path: Path) -> list[Path]:
    """The files beside it whose names differ from its own only in the split."""

    def without_split(name: str) -> str:
        return re.sub(r"[A-Za-z]+", lambda word: "*" if split_of(word[0]) else word[0], name)

    if not (split_of(path.name) and path.is_file()):
        return []
    pattern = without_split(path.name)
    return [
        other for other in sorted(path.parent.iterdir()) if without_split(other.name) == pattern
    ]
