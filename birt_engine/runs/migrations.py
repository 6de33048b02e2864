"""Turns what earlier releases stored into today's form, as it is opened.

This is the only module that knows of a format or of a release. Opening changes no file. A run keeps
its format's number when it is renamed or resumed, so every step leaves today's form as it is.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from birt_engine.common.lazy import torch
from birt_engine.config.schema.common import CommonSettings

FORMAT_VERSION = 4
Json = dict[str, Any]

# Keys that are new, with the value that says what earlier releases did without them.
_IMPLIED = {
    "data.class_shuffle": "hash",
    "data.colour_profiles": False,
    "data.grey_range": "each",
    "data.group": "none",
    "data.hold_out": "position",
    "data.interpolation": "bilinear",
}
_FORMER_DEFAULTS = _IMPLIED | {"finetune.source": "dataset"}
# The first format in which each of these names is a built-in method's, and not a plug-in's.
_BUILT_IN_SINCE = dict.fromkeys(["cls_er", "ewc", "fecam", "gdumb", "l2p", "ranpac"], 3) | {
    "ncm": 4
}


def _has(key: str) -> bool:
    table, name = key.split(".")
    return name in CommonSettings.model_fields[table].annotation.model_fields  # type: ignore[union-attr]


def upgraded_record(record: Json, folder: Path) -> Json:
    """The contents of `run.json`."""
    if (version := record["format_version"]) == FORMAT_VERSION:
        return record
    preset = record["preset"]
    _set_plug_in_apart(preset, version, folder)
    _drop_reading(preset["data"], version, folder)
    for key, value in _IMPLIED.items():
        table, name = key.split(".")
        if _has(key):
            preset[table].setdefault(name, value)
    _keep_method_as_it_was(preset, record.get("traits") or {})
    return record


def former_defaults(folder: Path) -> Json:
    """The keys that had another default when the run was made, with their values then."""
    version = json.loads((folder / "run.json").read_bytes())["format_version"]
    return {k: v for k, v in _FORMER_DEFAULTS.items() if _has(k)} if version < 4 else {}


def has_image_record(format_version: int) -> bool:
    return format_version >= 3


def upgraded_checkpoint(trainer: Json) -> Json:
    """The trainer's state. In format 1, the method held the network and the memory."""
    if (method := trainer.pop("method", None)) is None:
        return trainer
    counts = torch.tensor(method["memory"]["counts"], dtype=torch.int64)
    columns = method["memory"]["columns"].items()
    parts = {
        "backbone": method["network"],
        "memory": {"counts": counts, "rankings": torch.ones_like(counts)},
        "memory.columns": {name.replace("pixels", "images"): rows for name, rows in columns},
        "classifiers.semantic": method.get("semantic") or {},
    }
    learner = {f"{part}.{key}": v for part, state in parts.items() for key, v in state.items()}
    return trainer | {"learner": learner}


def _set_plug_in_apart(preset: Json, version: int, folder: Path) -> None:
    """A plug-in whose name a built-in method has since taken becomes NAME_plug_in."""
    if (since := _BUILT_IN_SINCE.get(name := preset["method"])) is None:
        return
    source = _first_event(folder, "started").get("method_source") or {}
    if version < since or source.get("package", "birt-tui") != "birt-tui":
        preset["method"] = f"{name}_plug_in"
        if name in preset:
            preset[preset["method"]] = preset.pop(name)


def _drop_reading(data: Json, version: int, folder: Path) -> None:
    """`data.reading` chose among three generations of parsers. The first sorted names as text."""
    if _has("data.reading"):
        return
    if data.pop("reading", version) > 1 or data["dataset"] != "folder":
        return
    from natsort import natsorted  # slow to import

    data["white_level"] = data.get("white_level") or 65535
    names = [name for task in _first_event(folder, "prepared").get("tasks", []) for name in task]
    if names and (sorted(names) != natsorted(names) or isinstance(data["class_order"], list)):
        data["class_order"] = names


def _keep_method_as_it_was(preset: Json, traits: Json) -> None:
    if _has("memory.selection") and "selection" not in preset["memory"]:
        if preset["method"] in ("er", "derpp", "er_ace") or _is_herding_plug_in(preset, traits):
            preset["memory"]["selection"] = "herding"
        if preset["method"] in ("naive", "cls_er"):  # they ignored the margin
            preset["loss"]["old_class_margin"] = 0.0


def _is_herding_plug_in(preset: Json, traits: Json) -> bool:
    from birt_engine.methods.registry import built_in_methods

    return bool(traits.get("herds")) and preset["method"] not in built_in_methods()


def _first_event(folder: Path, kind: str) -> Json:
    """Empty if the run did not get that far."""
    return next((event for event in _events(folder) if event.get("kind") == kind), {})


def _events(folder: Path) -> Iterator[Json]:
    with suppress(OSError, ValueError), (folder / "events.jsonl").open("rb") as log:
        yield from map(json.loads, log)
