"""Protocols, which decide how many of its images each class gives to each task.

Each module here has a function `apply`, from counts to counts, which leaves them as they are while
its preset key has its default. They are applied in the order of their `STAGE`.
"""

import importlib
import pkgutil

from birt_engine.config.schema.data import Data

ClassKey = tuple[str, str | None]  # a class, and its domain if tasks are domains
TaskCounts = list[dict[ClassKey, int]]  # for each task, the training images that it takes of each


def apply_protocols(counts: TaskCounts, data: Data, class_names: list[str]) -> TaskCounts:
    modules = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    for protocol in sorted(map(importlib.import_module, modules), key=lambda module: module.STAGE):
        counts = protocol.apply(counts, data, class_names)
    return counts
