"""Rules that span several fields of a preset, or that need the data's classes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from birt_engine.backbones.sizes import backbone_conflicts
from birt_engine.common.errors import Problem
from birt_engine.config.presets.known_data import KNOWN_DATA
from birt_engine.config.presets.tasks import listed_order, order_faults
from birt_engine.config.schema.common import CommonSettings
from birt_engine.config.schema.data import Data
from birt_engine.methods.registry import method_named


class Conflict(NamedTuple):
    problem: Problem
    keys: frozenset[str]  # every key that the rule read


def _conflict(key: str, other_key: str, message: str) -> Conflict:
    return Conflict(Problem(key, message), frozenset({key, other_key}))


def find_conflicts(preset: CommonSettings) -> list[Conflict]:
    """The conflicts that show without opening the data."""
    conflicts = [
        *(_conflict(*each) for each in backbone_conflicts(preset)),
        *_path_conflicts(preset),
    ]
    if method_named(preset.method).needs_pretrained and not preset.model.pretrained:
        message = f"must be set for the method {preset.method}"
        conflicts.append(_conflict("model.pretrained", "method", message))
    if known := KNOWN_DATA.get(preset.data.dataset):
        conflicts += class_conflicts(preset, known.class_names)
    return conflicts


def _path_conflicts(preset: CommonSettings) -> Iterator[Conflict]:
    data = preset.data
    if data.dataset not in KNOWN_DATA and data.path is None:
        message = f"must be set when data.dataset is {data.dataset}"
        yield _conflict("data.path", "data.dataset", message)
    if data.dataset == "digits" and data.path is not None:
        message = "digits are built in; remove it, or set data.dataset to folder"
        yield _conflict("data.path", "data.dataset", message)
    if data.scenario == "domains" and data.dataset != "folder":
        message = f"must be classes, as {data.dataset} has no domains"
        yield _conflict("data.scenario", "data.dataset", message)


def task_conflicts(data: Data, class_names: Sequence[str]) -> Iterator[Conflict]:
    classes, tasks = len(class_names), data.tasks if data.scenario == "classes" else None
    if isinstance(tasks, int) and tasks > classes:
        message = f"must be at most the number of classes ({classes}), not {tasks}"
        yield _conflict("data.tasks", "data.dataset", message)
    if isinstance(tasks, list) and sum(tasks) != classes:
        message = f"must add up to the number of classes ({classes}), not {sum(tasks)}"
        yield _conflict("data.tasks", "data.dataset", message)
    order = listed_order(data, class_names)
    if isinstance(order, list) and (faults := order_faults(order, class_names)):
        yield _conflict("data.class_order", "data.dataset", f"must list each class once; {faults}")


def class_conflicts(preset: CommonSettings, class_names: Sequence[str]) -> Iterator[Conflict]:
    yield from task_conflicts(preset.data, class_names)
    yield from memory_conflicts(preset, len(class_names))


def memory_conflicts(preset: CommonSettings, classes: int) -> Iterator[Conflict]:
    too_few = f"must be at least the number of classes ({classes}), one for each"
    if method_named(preset.method).stores == "nothing":
        return
    if preset.memory.bytes is None and preset.memory.size < classes:
        yield _conflict("memory.size", "data.dataset", too_few)
    finetune = preset.finetune
    if finetune.epochs and finetune.source == "dataset" and finetune.images < classes:
        yield _conflict("finetune.images", "data.dataset", too_few)
