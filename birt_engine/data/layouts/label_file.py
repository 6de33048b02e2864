"""A label file as its reader gets it, and what the reader gives back."""

import codecs
import json
import os
import re
import stat
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from xml.etree import ElementTree

from birt_engine.common.text import some
from birt_engine.config.schema.data import Data
from birt_engine.data.cache.archives import local_file
from birt_engine.data.images.formats import ending
from birt_engine.data.layouts.class_lists import CLASS_LIST_FILE, names_in_document, names_in_text
from birt_engine.data.layouts.groups import group_heading, stated_group
from birt_engine.data.layouts.image_index import ImageIndex
from birt_engine.data.layouts.table import Ambiguity

# UTF-32 comes first, as its mark begins with that of UTF-16.
_BYTE_ORDER_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}
_SPACE = re.compile(r"\s*")
_SAMPLE = 200
Item = TypeVar("Item")


class UnusableLabelsError(Exception):
    """Its text completes a sentence that starts with the file's name."""


class Annotation(NamedTuple):
    """What a label file says of one image."""

    image: str  # as the file names it: by its path, the end of that, or its name
    classes: Sequence[str] = ()  # one for each of its boxes, tags or cells
    split: str | None = None
    domain: str | None = None
    group: str | None = None
    is_cancelled: bool = False


@dataclass
class Surroundings:
    """What lies around the label files of one survey."""

    data: Data
    index: ImageIndex
    other_files: Sequence[str]  # all that are no images
    known_classes: Collection[str]  # those of the class folders, and of the model that is taught
    _lists_by_folder: dict[str, dict[str, str]] = field(default_factory=dict)

    def class_list(self, label_file: str) -> dict[str, str]:
        """Class names by number, from the list that lies nearest to this file."""
        folder = os.path.dirname(label_file)
        if folder not in self._lists_by_folder:

            def distance(path: str) -> tuple[int, int]:
                return -len(os.path.commonpath([path, folder])), len(path)

            nearest = min(self._class_lists, key=distance, default="")
            self._lists_by_folder[folder] = self._class_lists.get(nearest, {})
        return self._lists_by_folder[folder]

    @cached_property
    def _class_lists(self) -> dict[str, dict[str, str]]:
        paths = [p for p in self.other_files if CLASS_LIST_FILE.fullmatch(os.path.basename(p))]
        return {p: names for p in paths if (names := LabelFile(p, p, self).as_class_list())}


@dataclass
class LabelFile:
    """Its contents are read when a reader first asks for them. Damage is an UnusableLabelsError."""

    path: str
    name: str  # for messages
    around: Surroundings
    image: str = ""  # the one that it is named after, where each image has a file
    # A reader may add to these.
    warnings: list[str] = field(default_factory=list)
    ambiguities: list[Ambiguity] = field(default_factory=list)
    unused_columns: list[str] = field(default_factory=list)
    may_lack_classes: bool = False  # the likeliest column may hold boxes or patients instead

    @property
    def data(self) -> Data:
        return self.around.data

    @property
    def index(self) -> ImageIndex:
        return self.around.index

    @cached_property
    def _contents(self) -> bytes:
        try:
            path = Path(local_file(self.path))
            if not stat.S_ISREG(path.stat().st_mode):  # opening a named pipe would wait for ever
                raise UnusableLabelsError("is not a regular file")
            return path.read_bytes()
        except OSError as error:
            raise UnusableLabelsError(f"cannot be read: {error.strerror}") from error

    @cached_property
    def text(self) -> str:
        """In the encoding of its byte-order mark, or in UTF-8, or else in Excel's."""
        marked = (
            name for marks, name in _BYTE_ORDER_MARKS.items() if self._contents.startswith(marks)
        )
        try:
            text = self._contents.decode(next(marked, "utf-8-sig"))
        except UnicodeError:
            text = self._contents.decode("windows-1252", errors="replace")
            words = some(
                dict.fromkeys(word for word in re.findall(r"\w+", text) if not word.isascii())
            )
            self.warnings.append(
                f"{self.name} is not UTF-8, so it was read as windows-1252. "
                f"Save it as UTF-8 if these look wrong: {words}."
            )
        if "\0" in text:
            cause = "has NUL characters, and so is not UTF-8 text; save it as CSV UTF-8"
            raise UnusableLabelsError(cause) from UnicodeError()
        return text

    @cached_property
    def json(self) -> Any:
        """Its document, or a list of them for JSON Lines. Numbers stay as they are spelt."""
        decoder = json.JSONDecoder(
            parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=_object
        )
        text, documents, end = self.text, [], 0
        try:
            while (space := _SPACE.match(text, end)) and space.end() < len(text):
                document, end = decoder.raw_decode(text, space.end())
                documents.append(document)
        except ValueError as error:
            raise UnusableLabelsError(f"is not valid JSON: {error}") from error
        return documents[0] if len(documents) == 1 else documents

    @cached_property
    def xml(self) -> ElementTree.Element:
        try:
            return ElementTree.fromstring(self.text.strip())
        except ElementTree.ParseError as error:
            raise UnusableLabelsError(f"is not valid XML: {error}") from error

    @property
    def class_list(self) -> dict[str, str]:
        """Class names by number, from a list in this file or near it. Empty if there is none."""
        own = names_in_document(self.json) if ending(self.path) == ".json" else {}
        return own or self.around.class_list(self.path)

    def named(self, number: str, names: Mapping[str, str]) -> str:
        """The class that a number points to. It stays a number if a class is already called so."""
        is_class = (
            number in self.around.known_classes
            and names.get(number) not in self.around.known_classes
        )
        return number if is_class else names.get(number, number)

    def group_in(self, record: Mapping[str, Any]) -> str | None:
        """The group that one of the record's keys gives, such as `patient_id`."""
        key = group_heading(tuple(record), self.data.group)
        return stated_group(key, str(record[key] or "")) if key else None

    def as_class_list(self) -> dict[str, str]:
        import yaml

        try:
            if ending(self.path) in (".yaml", ".yml"):
                return names_in_document(yaml.load(self.text, yaml.BaseLoader))  # all is text
            if ending(self.path) == ".json":
                return names_in_document({"classes": self.json})
            return names_in_text(self.text)
        except (UnusableLabelsError, yaml.YAMLError, RecursionError):
            return {}


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    for key, value in pairs if len(values) < len(pairs) else []:
        if values[key] != value:
            raise ValueError(f"the key {key[:80]!r} has two values")
    return values


def sample_of(items: Sequence[Item]) -> list[Item]:
    """The first items, and some of the rest."""
    return [*items[:_SAMPLE], *items[_SAMPLE :: len(items) // _SAMPLE + 1]]
