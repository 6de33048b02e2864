"""Which keys can change a run, given its method, its backbone and its data."""

import fnmatch
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from birt_engine.backbones.stems import stem_named
from birt_engine.config.presets.fields import preset_fields
from birt_engine.config.schema.model import STEMS, Model
from birt_engine.methods.registry import all_methods, find_method, method_named, tables_of

Values = Mapping[str, Any]  # by dotted key, and not always valid

_OF_FILES = (
    "exclude classes label* train test validation skip_unreadable resize white_level scenario "
    "group colour_profiles grey_range"
)
_OF_BLOCKS = "width heads mlp_width *dropout qkv_bias fast_attention stem_channels flip_averaging"
_OF_PRETRAINED = "pretrained second_encoder cosine_scale tokens normalise encoder_precision"
_OF_GRADIENTS = (
    "*epochs *_steps accumulation optimizer *_rate* *_decay schedule warmup *_margin *_norm"
)


def idle_keys(values: Values) -> set[str]:
    """Those with no effect. A key that is not known here is taken to have one."""
    if (name := find_method(str(values["method"]))) is None:
        return {*_of_data(values), *_of_backbone(values)}
    own = {key.removeprefix("model."): values[key] for key in _keys("model", "*")}
    changes = method_named(name).imposed_model(Model.model_construct(**own))
    imposed = {f"model.{key}": value for key, value in changes.items()}
    return {
        *imposed,
        *_of_data(values),
        *_of_backbone({**values, **imposed}),
        *_of_method(name, values),
    }


def _matching(patterns: Sequence[str]) -> set[str]:
    keys = tuple(preset_fields())
    return {key for pattern in patterns for key in _matches(keys, pattern)}


@cache
def _matches(keys: tuple[str, ...], pattern: str) -> list[str]:
    return fnmatch.filter(keys, pattern)


def _keys(table: str, patterns: str) -> set[str]:
    return _matching([f"{table}.{pattern}" for pattern in patterns.split()])


def _of_data(values: Values) -> Iterator[str]:
    if values["data.dataset"] == "digits":
        yield "data.path"
    if values["data.dataset"] == "tiny-imagenet":
        yield from _keys("data", _OF_FILES) - {"data.skip_unreadable", "data.resize"}
    elif values["data.dataset"] != "folder" and not values["data.path"]:
        yield from _keys("data", _OF_FILES)
    if values["data.labels"] == "none":
        yield "data.label_column"
    yield from _keys("data", "tasks" if values["data.scenario"] == "domains" else "domain_*")
    orders = values["data.class_order"], values["data.domain_order"]
    if "seed" in orders or "shuffled" not in orders:
        yield "data.class_order_seed"
    if "seed" not in orders and "shuffled" not in orders:
        yield "data.class_shuffle"


def _of_backbone(values: Values) -> Iterator[str]:
    if values["model.pretrained"]:
        yield from _keys("model", "*") - _keys("model", f"encoder_blocks {_OF_PRETRAINED}")
        yield from _keys("augment", "*")
        return
    yield from _keys("model", _OF_PRETRAINED) - {"model.pretrained"}
    if values["model.stem"] in STEMS:
        by_stem = {stem: _matching(stem_named(stem).keys) for stem in STEMS}
        yield from set().union(*by_stem.values()) - by_stem[values["model.stem"]]
    if values["model.blocks"] == 0:
        yield from _keys("model", _OF_BLOCKS)


def _of_method(name: str, values: Values) -> Iterator[str]:
    method = method_named(name)
    for table in tables_of(all_methods()).keys() - tables_of({name: method}).keys():
        yield from _keys(table, "*")
    shared = [*_keys("loss", "*"), "evaluation.model"]
    yield from (key for key in shared if not key.startswith(method.reads))
    if not method.takes_gradients:
        yield from _keys("training", _OF_GRADIENTS)
    if method.fills_memory == "before training":
        yield from ("memory.selection", "memory.herding")
    elif values["memory.selection"] != "herding" and method.fills_memory != "by herding":
        yield "memory.herding"
    if method.stores == "nothing":
        yield from (*_keys("memory", "*"), *_keys("finetune", "*"), *_keys("augment", "replay_*"))
    else:
        yield from _of_memory(values)


def _of_memory(values: Values) -> Iterator[str]:
    if values["memory.bytes"] is not None:
        yield "memory.size"
    if values["memory.codec"] not in ("product", "transform"):
        yield "memory.codes"
    if values["finetune.epochs"] == 0:
        yield from _keys("finetune", "*") - {"finetune.epochs"}
    if values["finetune.source"] == "memory":
        yield "finetune.images"
