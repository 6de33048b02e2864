"""What one label file says of each image: its class, and perhaps its split and its domain."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePath
from typing import NamedTuple

from birt_engine.config.schema.data import Data
from birt_engine.data.images.formats import ending
from birt_engine.data.layouts.class_folders import tidy
from birt_engine.data.layouts.image_index import ImageIndex
from birt_engine.data.layouts.json_sheets import (
    JSON_ENDINGS,
    json_sheet,
    parse_json,
    record_of,
    sheet_of,
)
from birt_engine.data.layouts.label_columns import Columns
from birt_engine.data.layouts.sheets import (
    Several,
    Sheet,
    UnusableLabelsError,
    read_text,
    text_sheet,
)
from birt_engine.data.layouts.split_names import NONE, split_of
from birt_engine.data.layouts.table import Doubt, Reading, counted, some

# What programs write where a label is missing.
_NO_LABEL = re.compile(r"NaN|nan|null|NULL|(?i:#?n/a|#[\w/]+[!?]|no_label|unlabell?ed)")


class Label(NamedTuple):
    """An empty text is a cell that was left empty, and None a column that the file lacks."""

    class_name: str | None
    split: str | None
    domain: str | None


@dataclass
class LabelFile:
    name: str  # as data.labels would give it
    paths: list[str]  # several, for a file beside each image
    labels: dict[str, Label] = field(default_factory=dict)  # by image
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    unused_columns: list[str] = field(default_factory=list)
    may_be_boxes: bool = False

    @property
    def class_names(self) -> set[str]:
        return {label.class_name for label in self.labels.values() if label.class_name}


def read_label_file(path: str, name: str, index: ImageIndex, data: Data) -> LabelFile:
    file = LabelFile(name, [path])
    text = _text_of(path, file, data)
    if ending(path) in JSON_ENDINGS and data.reading > 2:
        return _filled(file, json_sheet(text, index), index, data)
    return _filled(file, text_sheet(text, index, data.reading > 2), index, data)


def read_sidecars(paths: Mapping[str, str], name: str, index: ImageIndex, data: Data) -> LabelFile:
    """`paths` has a file for each image, which holds its class or a JSON record."""
    file, records = LabelFile(name, list(paths.values())), []
    for image, path in paths.items():
        text = _text_of(path, file, data)
        value = parse_json(text) if ending(path) in JSON_ENDINGS else {"label": text.splitlines()}
        records.append({-1: image, **record_of(value)})
    del file.warnings[1:]
    return _filled(file, sheet_of(records, index), index, data)


def _text_of(path: str, file: LabelFile, data: Data) -> str:
    text, encoding = read_text(path)
    if "\0" in text or (data.reading < 3 and encoding != "utf-8"):
        cause = "has NUL characters, and so " * ("\0" in text) + "is not UTF-8 text"
        raise UnusableLabelsError(f"{cause}; save it as CSV UTF-8") from UnicodeError()
    if not encoding.startswith("utf"):
        words = some(dict.fromkeys(re.findall(r"\w*[^\0-\x7f]+\w*", text)))
        file.warnings.append(
            f"{file.name} is not UTF-8, so it was read as {encoding}. "
            f"Save it as UTF-8 if these look wrong: {words}."
        )
    return text


def _filled(file: LabelFile, sheet: Sheet, index: ImageIndex, data: Data) -> LabelFile:
    columns, texts = Columns(sheet, data), sheet.column(sheet.file_column)
    file.may_be_boxes, file.unused_columns = columns.may_be_boxes, columns.free_names
    if len(columns.readings) > 1:
        text = f"Several columns of {file.name} could be the class."
        file.doubts.append(Doubt(text, columns.readings))
    elif columns.readings:
        ignored = Reading("no label file", {"data.labels": NONE})
        text = f"No column of {file.name} looks like a class."
        file.doubts.append(Doubt(text, [*columns.readings, ignored]))
    marks = (
        set(filter(_NO_LABEL.fullmatch, set(columns.classes or []))) if data.reading > 2 else set()
    )
    if marks:
        file.warnings.append(f"In {file.name}, {some(sorted(marks))} is taken to mean no class.")
    absent = [None] * len(texts)
    cells = zip(
        columns.classes or absent, columns.splits or absent, columns.domains or absent, strict=True
    )
    # Where some paths fit as they are, the others are of images that are missing.
    find = index.find if any(map(index.find, texts)) else index.find_by_end
    label_of, file_name = cache(_label), PurePath(file.name).name
    missing: list[str] = []
    ambiguous, contradicted, doubled = [], [], []
    for text, (name, split, domain) in zip(texts, cells, strict=True):
        label = label_of("" if isinstance(name, Several) or name in marks else name, split, domain)
        if len(images := find(text)) > 1:
            images = index.likeliest(images, file.paths[0], split_of(split or file_name) or "train")
        if len(images) > 1:
            ambiguous.append(text)
        elif not images:
            missing += filter(None, [text])
        elif images[0] not in index.group_of:
            continue  # data.exclude has left it out
        elif file.labels.setdefault(images[0], label) != label:
            contradicted.append(text)
        elif isinstance(name, Several):
            doubled.append(f"{os.path.basename(images[0])} ({name})")
    if ambiguous:
        cause = "as several are so named"
        file.faults.append(f"{file.name} must give the folder of {some(ambiguous)}, {cause}")
    if contradicted:
        file.faults.append(
            f"{file.name} gives more than one class or split to {some(contradicted)}"
        )
    if missing:
        count = counted(len(missing), "image")
        file.warnings.append(f"{file.name} names {count} that cannot be found: {some(missing)}.")
    if doubled:
        count = counted(len(doubled), "image")
        file.warnings.append(
            f"{file.name} gives several classes, and so none, to {count}: {some(doubled)}."
        )
    return file


def _label(class_name: str | None, split: str | None, domain: str | None) -> Label:
    return Label(class_name and tidy(class_name), split, domain and tidy(domain))
