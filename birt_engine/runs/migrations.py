"""Turns what earlier releases stored into today's form, as it is opened.

This is the only module that tells older formats apart. Opening changes no file. A run keeps
its format's number when it is renamed or resumed, so every step leaves today's form as it is.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from birt_engine.common.errors import InputError
from birt_engine.common.files import replace_text
from birt_engine.common.lazy import torch
from birt_engine.runs.events import Prepared
from birt_engine.runs.image_record import IMAGES_FILE, ImageRecord, KnownImage, read_image_record

if TYPE_CHECKING:
    from torch import Tensor

    from birt_engine.memory.episodic import EpisodicMemory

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
_CHANGED_DEFAULTS = (*_IMPLIED, "finetune.source", "icarl.probe", "loss.replay", "memory.selection")
# The first format in which each of these names is a built-in method's, and not a plug-in's.
_BUILT_IN_SINCE = {"cls_er": 3, "ewc": 3, "fecam": 3, "gdumb": 3, "l2p": 3, "ranpac": 3, "ncm": 4}


def upgraded_record(record: Json, folder: Path) -> Json:
    """The contents of `run.json`."""
    if (version := record["format_version"]) == FORMAT_VERSION:
        return record
    preset = record["preset"]
    _set_plug_in_apart(preset, version, folder)
    _drop_reading(preset["data"], version, folder)
    for key, value in _IMPLIED.items():
        table, name = key.split(".")
        preset[table].setdefault(name, value)
    _keep_method_as_it_was(preset, record.get("traits") or {})
    if variant := record.get("sweep_variant"):  # a grid over the precision once went into it
        parts = [part for part in variant.split(", ") if not part.startswith("runtime.precision=")]
        record["sweep_variant"] = ", ".join(parts) or None
    return record


def changed_defaults(folder: Path) -> Sequence[str]:
    """The keys that had another default when the run was made."""
    return _CHANGED_DEFAULTS if _record(folder)["format_version"] < 4 else ()


def upgraded_checkpoint(trainer: Json) -> Json:
    """The trainer's state. In format 1, the method held the network and the memory."""
    trainer = {"frozen": [], "logged": {}, "anytime": {"steps": {}, "last_scored": 0}} | trainer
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


def upgraded_event(line: bytes, folder: Path) -> bytes:
    """A line of the event log that has no checksum."""
    if b'"kind":"lesson"' in line[:64]:
        return json.dumps(_as_comparison(json.loads(line), folder)).encode()
    if b'"kind":"prepared"' in line[:64] and b'"pretrained":{' in line:
        return json.dumps(_with_precision(json.loads(line), folder)).encode()
    return line


def _with_precision(prepared: Json, folder: Path) -> Json:
    """`fastest` was chosen anew on each machine. The rows were made on the one that trained."""
    if _record(folder)["preset"]["model"]["encoder_precision"] == "fastest":
        started = _first_event(folder, "started")
        is_x86 = re.search("x86_64|AMD64|^Windows", started.get("platform", ""))
        by_device = {"cuda": "bf16", "cpu": "int8" if is_x86 else "fp32"}
        prepared["pretrained"].setdefault("precision", by_device.get(started["device"], "fp32"))
    return prepared


def _as_comparison(began: Json, folder: Path) -> Json:
    """A run's lesson once logged its parent's score as it began, and no comparison at its end."""
    if not _first_event(folder, "weights"):
        return {**began, "kind": "phase", "phase": "evaluating", "task": 0}
    prepared = _first_event(folder, "prepared")
    headline, events = _record(folder)["traits"]["headline_model"], list(_events(folder))
    last = [e for e in events if e["kind"] == "evaluated" and e["model"] == headline][-1]
    earlier, taught = prepared["inherited_classes"], prepared["tasks"][-1]
    by_class = zip(last["class_images"], began["class_correct"], last["class_correct"], strict=True)
    tasks = list(zip(map(sum, last["confusion"]), began["correct"], last["correct"], strict=True))
    own = tasks.pop() if began.get("has_own_images", True) else (0, 0, 0)
    return {
        "time": began["time"],
        "kind": "compared",
        "shared": dict(zip(earlier, by_class, strict=False)),
        "earlier": tasks[0] if tasks else (0, 0, 0),
        "taught": own,
        "new_classes": [name for name in taught if name not in earlier],
        "known_classes": [name for name in taught if name in earlier],
        "relabelled": prepared.get("relabelled", 0),
    }


def unchecked_image_record(folder: Path, prepared: Prepared) -> ImageRecord:
    """Formats 1 and 2 kept no record of their images, and format 3 kept it with no checksum."""
    run = _record(folder)
    is_recorded = run["format_version"] >= 3
    record = read_image_record(folder) if is_recorded else ImageRecord(unrecorded_run=run["id"])
    if not record.class_counts.keys() <= set(prepared.class_names):
        message = "It names a class that the run does not have. Copy the run again."
        raise InputError(f"Cannot read {folder / IMAGES_FILE}", message)
    record.aliases = (run.get("inherited") or {}).get("aliases") or record.aliases
    return record


def upgraded_rows(
    state: Mapping[str, "Tensor"],
    record: ImageRecord,
    memory: "EpisodicMemory",
    names: Sequence[str],
) -> tuple[ImageRecord, dict[bytes, "Tensor"]]:
    """A parent's record, and the test rows that were once part of its learner's file.

    A run with no record gets one of its test rows, and of a stand-in for each row of its memory.
    """
    held_out: list[Any] = [
        state.get(f"held_out.{part}", []) for part in ("digests", "labels", "tokens")
    ]
    tests = [
        (d.numpy().tobytes().hex(), label, row) for d, label, row in zip(*held_out, strict=True)
    ]
    if (run := record.unrecorded_run) and not record.images:
        trained = zip(map(bytes.hex, memory.digests), memory.labels.tolist(), strict=True)
        images = [KnownImage(d, d, None, names[label], "train", run) for d, label in trained]
        images += [KnownImage(d, d, None, names[int(label)], "test", run) for d, label, _ in tests]
        record = record.extended(images)
    known = ((record.find(pixels), row) for pixels, _, row in tests)
    return record, {bytes.fromhex(image.digest): row for image, row in known if image}


def upgrade_unfinished(folder: Path) -> None:
    """As it is resumed, a run's lesson gets its change, and the rest of its parent's folder."""
    run, parent = _record(folder), folder / "inherited"
    if "weights_sha256" not in (given := run.get("inherited") or {}):
        return
    prepared = {key: given[key] for key in ("channels", "pretrained", "data_fingerprint")} | {
        "tasks": [given["class_names"]],
        "train_counts": [],
        "evaluation_counts": [],
        "parameters": 0,
        "total_images": 0,
    }
    events = [
        {"kind": "prepared", "evaluated_on": "test", **prepared},
        {
            "kind": "weights",
            "sha256": given["weights_sha256"],
            "learner_sha256": given["learner_sha256"],
        },
    ]
    change = {
        "holds_out": True,
        "aliases": given["aliases"],
        "warnings": given["warnings"],
        "settings": {"training.learning_rate": run["preset"]["training"]["learning_rate"]},
    }
    version = 3 if given.get("has_record") else 2
    run |= {"id": run["taught_from"], "inherited": None, "format_version": version}
    replace_text(parent / "run.json", json.dumps(run))
    replace_text(parent / "events.jsonl", "".join(f"{json.dumps(event)}\n" for event in events))
    replace_text(parent / "change.json", json.dumps(change))


def _record(folder: Path) -> Json:
    record: Json = json.loads((folder / "run.json").read_bytes())
    return record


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
    if data.pop("reading", version) > 1 or data["dataset"] != "folder":
        return
    from natsort import natsorted  # slow to import

    data["white_level"] = data.get("white_level") or 65535
    names = [name for task in _first_event(folder, "prepared").get("tasks", []) for name in task]
    if names and (sorted(names) != natsorted(names) or isinstance(data["class_order"], list)):
        data["class_order"] = names


def _keep_method_as_it_was(preset: Json, traits: Json) -> None:
    if "selection" not in preset["memory"]:
        if preset["method"] in ("er", "derpp", "er_ace") or _is_herding_plug_in(preset, traits):
            preset["memory"]["selection"] = "herding"
        if preset["method"] in ("naive", "cls_er"):  # they ignored the margin
            preset["loss"]["old_class_margin"] = 0.0
        if preset["method"] == "icarl":
            preset["icarl"] = {"probe": False}
        if preset["method"] == "l2p":
            preset["l2p"]["prompt_rate"] = 1.0


def _is_herding_plug_in(preset: Json, traits: Json) -> bool:
    from birt_engine.methods.registry import built_in_methods

    return bool(traits.get("herds")) and preset["method"] not in built_in_methods()


def _first_event(folder: Path, kind: str) -> Json:
    """Empty if the run did not get that far."""
    return next((event for event in _events(folder) if event.get("kind") == kind), {})


def _events(folder: Path) -> Iterator[Json]:
    with suppress(OSError, ValueError), (folder / "events.jsonl").open("rb") as log:
        yield from map(json.loads, log)
