"""The formats of label files. Each module here has a `READER`, and is found by lying here."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from birt_engine.data.layouts.label_file import Annotation, LabelFile


class Reader(NamedTuple):
    name: str
    endings: tuple[str, ...]
    read: Callable[[LabelFile], Iterable[Annotation]]  # gives nothing for a file of another format
    for_each_image: bool = False  # each file is about one image, and is named after it
    is_general: bool = False  # it is no tool's own format, and is tried last


@cache
def all_readers() -> list[Reader]:
    modules = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    readers = [importlib.import_module(module).READER for module in modules]
    return sorted(readers, key=lambda reader: reader.is_general)
