"""All of a preset's dotted keys, for forms, `--set`, messages and the reference."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from birt_engine.config.presets.preset import Preset
from birt_engine.config.schema.common import CommonSettings
from birt_engine.config.schema.fields import PresetField, fields_of
from birt_engine.methods.registry import all_methods, tables_of

_DEEPEST_TABLE = 8  # no key lies so deep, and a file's tables could exhaust the stack
_METHODS_COME_BEFORE = "finetune"
# What papers, other libraries and the app's panels call a setting, by the beginning of its key.
_OTHER_WORDS = {
    "memory.": "buffer episodic rehearsal",
    "memory.size": "buffer_size replay_size exemplars capacity",
    "memory.batch_size": "minibatch_size",
    "training.learning_rate": "lr",
    "training.epochs": "n_epochs",
    "consolidation.": "ema semantic",
    "consolidation.decay": "gamma momentum",
    "noise.": "firing gate",
    "noise.representation.": "manifold mixup",
    "finetune.": "fine-tuning tuned",
    "data.tasks": "n_tasks increment",
    "data.validation_share": "tuning",
    "evaluation.": "accuracy",
    "model.pretrained": "backbone encoder",
    "runtime.device": "gpu cuda",
}


@cache
def preset_fields() -> dict[str, PresetField]:
    """Every field by its dotted key, with those of all the installed methods."""
    common, methods = fields_of(CommonSettings), all_methods()
    own = [f for name, table in tables_of(methods).items() for f in fields_of(table, f"{name}.")]
    place = [field.section for field in common].index(_METHODS_COME_BEFORE)
    fields = {field.key: field for field in [*common[:place], *own, *common[place:]]}
    choices = [{"type": "string", "enum": list(methods)}]
    return fields | {"method": replace(fields["method"], alternatives=choices)}


def find_fields(query: str) -> list[str]:
    """The keys whose name, other names or description hold every word, the likeliest first."""
    words, scores = query.lower().split(), {}
    for key, field in preset_fields().items():
        others = (each for start, each in _OTHER_WORDS.items() if key.startswith(start))
        names = " ".join([key, *others])
        if all(word in names or word in field.description.lower() for word in words):
            whole = {key, *names.split(), *re.split(r"[ ._]", names)}
            scores[key] = sum((word in names) + (word in whole) + (word == key) for word in words)
    return sorted(scores, key=lambda key: -scores[key])


def flatten(tables: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as dotted keys."""
    flat: dict[str, Any] = {}
    may_descend = prefix.count(".") < _DEEPEST_TABLE
    for name, value in tables.items():
        if may_descend and isinstance(value, Mapping) and prefix + name not in preset_fields():
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def nest(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys as nested tables, without the unset ones."""
    tables: dict[str, Any] = {}
    for key, value in settings.items():
        if value is not None:
            *sections, name = key.split(".")
            table = tables
            for section in sections:
                table = table.setdefault(section, {})
            table[name] = value
    return tables


def settings_of(preset: Preset) -> dict[str, Any]:
    return flatten(preset.model_dump())


def differing_settings(presets: Iterable[Preset]) -> dict[str, list[Any]]:
    """For each dotted key that is not the same in all, every preset's value; None is unset.

    Keys are in the schema's order. `name` is left out, as it decides nothing.
    """
    settings = [settings_of(preset) for preset in presets]
    keys = dict.fromkeys([*preset_fields(), *(key for each in settings for key in each)])
    columns = {key: [each.get(key) for each in settings] for key in keys if key != "name"}
    return {key: values for key, values in columns.items() if any(v != values[0] for v in values)}


def deciding_settings(preset: Preset) -> dict[str, Any]:
    """What makes two runs the same experiment, wherever and under whatever name they ran."""
    return {key: value for key, value in settings_of(preset).items() if is_deciding(key)}


def is_deciding(key: str) -> bool:
    """Whether the key can change results. Those of a plug-in that is not installed may."""
    return key not in preset_fields() or preset_fields()[key].decides
