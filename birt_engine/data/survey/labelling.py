"""Which label files count, and what they make of the images."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from birt_engine.data.formats import ending
from birt_engine.data.survey.groups import UNSPLIT, Group, class_names_of
from birt_engine.data.survey.image_index import ImageIndex
from birt_engine.data.survey.label_files import Label, LabelFile, read_label_file, same_grouping
from birt_engine.data.survey.listing import Folder
from birt_engine.data.survey.sheets import UnusableLabelsError
from birt_engine.data.survey.split_names import NONE, split_of
from birt_engine.data.survey.table import Doubt, Reading, Survey, counted, some
from birt_engine.settings.data import Data

_TABLES = (".csv", ".tsv")
_LISTS = (".txt", ".lst", ".list")
_UNREAD = (".json", ".jsonl", ".mat", ".ods", ".parquet", ".xls", ".xlsx")
_NEVER_LABELS = re.compile(r"submission|readme|licen[cs]e", re.IGNORECASE)
_MOST_IN_A_FOLDER = 20  # any more, and they are notes on single images


class Labelling:
    """`groups` have the classes that their folders give them."""

    def __init__(
        self, groups: Sequence[Group], folders: Sequence[Folder], data: Data, survey: Survey
    ) -> None:
        self.groups, self.data, self.survey = groups, data, survey
        self.index = ImageIndex(groups, survey.root)
        classed = [
            g.folder.parts for g in groups if g.images and g.class_name and g.split is not None
        ]
        deepest = max(min(map(len, classed), default=1) - 1, 1)
        nearby = [f.others for f in folders if len(f.parts) <= deepest or len(classed) < 2]
        self.nearby = [
            path for paths in nearby if len(paths) <= _MOST_IN_A_FOLDER for path in paths
        ]
        self.used: list[LabelFile] = []
        self._unusable: dict[str, str] = {}  # why, by the file's name

    def label(self, trained: Sequence[Group]) -> tuple[list[Group], bool]:
        """The groups anew, and whether label files name the classes of training."""
        if self.data.labels == NONE or self.data.classes == "filename":
            return list(self.groups), False
        if chosen := self._chosen():
            files = list(self._read(chosen, chosen=True))
            return self._apply(files, self.groups), any(file.class_names for file in files)
        if len(class_names_of(trained)) < 2:
            return self._label_all()
        loose = [g for g in self.groups if g.images and g.split and not g.class_name]
        if not loose and self.data.classes:
            return list(self.groups), False
        files = list(self._read(self._candidates()))
        if not self.data.classes:
            self.survey.doubts += self._rivals_of_folders(files, trained)
        known, waiting = set(class_names_of(trained)), {i for g in loose for i in g.images}
        files = [f for f in files if f.labels.keys() <= waiting and f.class_names & known]
        kept = [g for g in self.groups if not (g.images and g.images[0] in waiting)]
        return kept + self._apply(files, loose), False

    def _label_all(self) -> tuple[list[Group], bool]:
        files = [file for file in self._read(self._candidates()) if file.class_names]
        if not files:
            self._explain_unused()
            return list(self.groups), False
        if sum(len(file.labels) for file in files) > len({i for f in files for i in f.labels}):
            readings = [_reading(file) for file in files]
            self.survey.doubts.append(Doubt("Several files label the same images.", readings))
            self.survey.faults.append("data.labels must say which label file counts")
            files = files[:1]
        return self._apply(files, self.groups), True

    def _chosen(self) -> list[str]:
        """The files that the keys name. `train.txt` brings `test.txt` and `val.txt` with it."""
        data = self.data
        splits = [name for name in (data.train, data.validation, data.test) if name]
        named = [path for name in splits if os.path.isfile(path := self._locate(name))]
        paths = [
            Path(path) for path in ([self._locate(data.labels)] if data.labels else []) + named
        ]
        for listed in [each for each in paths if split_of(each.name) and each.is_file()]:
            pattern = _without_split(listed.name)
            paths += [
                p for p in sorted(listed.parent.iterdir()) if _without_split(p.name) == pattern
            ]
        return list(dict.fromkeys(map(str, paths)))

    def _locate(self, name: str) -> str:
        """In data.path, or beside its archive, or inside the folder that wraps everything."""
        name = os.path.expanduser(name)
        places = [self.survey.root, *(os.path.dirname(path) for path in self.nearby)]
        places += [os.path.dirname(self.survey.path)] * (self.survey.root != self.survey.path)
        paths = [os.path.normpath(os.path.join(place, name)) for place in places]
        return next(filter(os.path.exists, paths), paths[0])

    def _candidates(self) -> list[str]:
        paths = [path for path in self.nearby if ending(path) in _TABLES + _LISTS]
        return [path for path in paths if not _NEVER_LABELS.search(os.path.basename(path))]

    def _read(self, paths: Sequence[str], chosen: bool = False) -> Iterator[LabelFile]:
        for path in paths:
            name = self.survey.relative(path)
            try:
                yield read_label_file(path, name, self.index, self.data)
            except UnusableLabelsError as error:
                if chosen:
                    self.survey.faults.append(f"the label file {name} {error}")
                elif ending(path) in _TABLES and error.__cause__:  # so it may well hold labels
                    self.survey.warnings.append(f"{name} was not read, as it {error}.")
                else:
                    self._unusable[name] = str(error)

    def _explain_unused(self) -> None:
        for name in map(self.survey.relative, self.nearby):
            if ending(name) in _UNREAD:
                self.survey.warnings.append(f"{name} was not read. Save any labels in it as CSV.")
            elif name in self._unusable:
                self.survey.warnings.append(
                    f"{name} gives no labels, as it {self._unusable[name]}."
                )

    def _rivals_of_folders(
        self, files: Sequence[LabelFile], trained: Sequence[Group]
    ) -> list[Doubt]:
        """Files that sort the training images otherwise, or that split what folders do not."""
        folder_class = {image: group.class_name for group in trained for image in group.images}
        unsplit = not any(group.split for group in self.groups)
        readings = []
        for file in files:
            labels = {image: label for image, label in file.labels.items() if image in folder_class}
            pairs = [(folder_class[image], name) for image, (name, _, _) in labels.items() if name]
            splits = split_of(file.name) == "train" or any(each.split for each in labels.values())
            if labels and ((unsplit and splits) or not same_grouping(pairs)):
                readings.append(_reading(file))
        kept = Reading("the folders alone", {"data.labels": NONE}, taken=True)
        text = "A label file gives other classes or splits than the folders do."
        return [Doubt(text, [kept, *readings])] if readings else []

    def _apply(self, files: Sequence[LabelFile], groups: Sequence[Group]) -> list[Group]:
        """Images that no file names lose their class."""
        labels: dict[str, Label] = {}
        survey, twice = self.survey, []
        for file in files:
            self.used.append(file)
            survey.faults += file.faults
            survey.doubts += file.doubts if file is files[0] else []
            if file.missing:
                missing = f"{counted(len(file.missing), 'image')} that cannot be found"
                survey.warnings.append(f"{file.name} names {missing}: {some(file.missing)}.")
            split = self._split_named_by(file)
            twice += [image for image in file.labels if image in labels]
            labels |= {
                i: each._replace(split=each.split or split) for i, each in file.labels.items()
            }
        if twice:
            survey.faults.append(f"several label files name {survey.some_files(twice)}")
        labelled = []
        for group in groups:
            by_label = defaultdict(list)
            for image in group.images:
                by_label[labels.get(image)].append(image)
            for label, images in by_label.items():
                part = group._replace(images=images, class_name=None)
                if label:
                    part = part._replace(
                        class_name=group.class_name
                        if label.class_name is None
                        else label.class_name,
                        split=label.split or group.split or UNSPLIT,
                        domain=label.domain or group.domain,
                    )
                labelled.append(part)
        return labelled

    def _split_named_by(self, file: LabelFile) -> str | None:
        """A file's name tells its images' split, unless their folders do."""
        data, name = self.data, PurePath(file.name).name
        for setting in (data.train, data.validation, data.test):
            if setting and PurePath(setting).name == name:
                return PurePath(setting).as_posix()
        folders = {self.index.group_of[image].split or UNSPLIT for image in file.labels}
        told = len(folders) > 1 or split_of(next(iter(folders), UNSPLIT)) == split_of(name)
        return name if split_of(name) and not told else None


def _without_split(name: str) -> str | None:
    return (
        re.sub(r"[A-Za-z]+", lambda w: "*" if split_of(w[0]) else w[0], name)
        if split_of(name)
        else None
    )


def _reading(file: LabelFile) -> Reading:
    classes = f", with {counted(len(file.class_names), 'class')}" * bool(file.class_names)
    return Reading(f"what {file.name} says{classes}", {"data.labels": file.name})
