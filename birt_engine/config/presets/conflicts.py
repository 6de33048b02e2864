"""Rules that span several fields of a preset, or that need the data's classes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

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
    conflicts = list(_path_conflicts(preset))
    if preset.model.pretrained:
        conflicts = [*_pretrained_conflicts(preset), *conflicts]
    else:
        conflicts = [*_model_conflicts(preset), *_stem_conflicts(preset), *conflicts]
    if method_named(preset.method).needs_pretrained and not preset.model.pretrained:
        message = f"must be set for the method {preset.method}"
        conflicts.append(_conflict("model.pretrained", "method", message))
    if known := KNOWN_DATA.get(preset.data.dataset):
        conflicts += class_conflicts(preset, known.class_names)
    return conflicts


def _pretrained_conflicts(preset: CommonSettings) -> Iterator[Conflict]:
    for name in ("replay_flip", "replay_shift"):
        if getattr(preset.augment, name):
            yield _conflict(
                f"augment.{name}", "model.pretrained", "must be 0 with a pretrained model"
            )
    if preset.model.stem != "patches":
        yield _conflict("model.stem", "model.pretrained", "must be patches with a pretrained model")


def _model_conflicts(preset: CommonSettings) -> Iterator[Conflict]:
    model, size = preset.model, preset.data.image_size
    if model.width % model.heads:
        message = f"must be a multiple of model.heads ({model.heads}), not {model.width}"
        yield _conflict("model.width", "model.heads", message)
    if model.stem == "filters":
        return
    if size % model.patch_size:
        message = f"must divide data.image_size ({size}), and {model.patch_size} does not"
        yield _conflict("model.patch_size", "data.image_size", message)
    if model.encoder_blocks < 0:
        yield _conflict(
            "model.encoder_blocks",
            "model.pretrained",
            "must be 0 or more, unless model.pretrained is set",
        )
    if model.encoder_blocks >= model.blocks:
        message = f"must be less than model.blocks ({model.blocks}), so that f keeps a block"
        yield _conflict("model.encoder_blocks", "model.blocks", message)


def _stem_conflicts(preset: CommonSettings) -> Iterator[Conflict]:
    model, size = preset.model, preset.data.image_size
    if model.stem == "filters":
        yield from _filter_conflicts(preset)
        return
    if model.stem == "patches":
        for name in ("replay_flip", "replay_shift"):
            if getattr(preset.augment, name):
                yield _conflict(
                    f"augment.{name}", "model.stem", "must be 0 unless model.stem is conv"
                )
        return
    if model.encoder_blocks:
        yield _conflict(
            "model.encoder_blocks", "model.stem", "must be 0 with the conv stem, which is g"
        )
    if model.stem_channels % 4:
        yield _conflict("model.stem_channels", "model.stem", "must be a multiple of 4")
    if model.patch_overlap:
        yield _conflict("model.patch_overlap", "model.stem", "must be 0 with the conv stem")
    if model.patch_size % 2 or size % (2 * model.patch_size):
        message = f"must be even, and divide half of data.image_size ({size}), with the conv stem"
        yield _conflict("model.patch_size", "data.image_size", message)


def _filter_conflicts(preset: CommonSettings) -> Iterator[Conflict]:
    model, size = preset.model, preset.data.image_size
    if model.encoder_blocks:
        message = "must be 0 with the filters stem, which is g"
        yield _conflict("model.encoder_blocks", "model.stem", message)
    if model.filter_size > size:
        message = f"must be at most data.image_size ({size}), not {model.filter_size}"
        yield _conflict("model.filter_size", "data.image_size", message)
    if model.blocks and model.stem_channels > (responses := 4 * model.all_filters):
        message = f"must be at most {responses}, 4 for each of model.filters and colour_filters"
        yield _conflict("model.stem_channels", "model.filters", message)
    if model.blocks and preset.augment.replay_shift:
        yield _conflict("augment.replay_shift", "model.stem", "must be 0 unless model.stem is conv")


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
    if data.reading == 1:
        for name in (
            "classes",
            "labels",
            "label_column",
            "train",
            "test",
            "validation",
            "scenario",
        ):
            if getattr(data, name) != Data.model_fields[name].default:
                yield _conflict(f"data.{name}", "data.reading", "needs data.reading=2")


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
