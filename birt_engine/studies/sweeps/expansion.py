"""Expands a preset and a sweep's definition into each run's preset, or reports all problems."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from birt_engine.common.errors import InputError, PresetError
from birt_engine.common.text import slug
from birt_engine.config.presets.fields import (
    deciding_settings,
    is_deciding,
    preset_fields,
    settings_of,
)
from birt_engine.config.presets.library import find_preset
from birt_engine.config.presets.loading import build_preset, read_settings
from birt_engine.config.presets.preset import Preset
from birt_engine.config.presets.toml_text import describe_settings
from birt_engine.runs.folder import Run
from birt_engine.runs.lookup import scan_runs
from birt_engine.runs.migrations import changed_defaults
from birt_engine.studies.sweeps.definition import MAX_RUNS, Definition, Settings
from birt_engine.training.plan import plan_run
from birt_engine.training.resources import check_fit_on_host

MAX_NAME = 200
_NAMED_IN_A_FAULT = 3


class Trial(NamedTuple):
    """One run that a sweep asks for."""

    variant: str | None
    preset: Preset

    @property
    def identity(self) -> str:
        """Never stored: a saved preset gains a later release's defaults when it is read."""
        return json.dumps([self.variant, deciding_settings(self.preset)])

    @property
    def identity_as_asked(self) -> str:
        """Of a stored run, which measures `data.grey_range` for itself if that was left unset."""
        settings = deciding_settings(self.preset)
        if isinstance(settings["data.grey_range"], list):
            settings["data.grey_range"] = None
        return json.dumps([self.variant, settings])


class Sweep(NamedTuple):
    name: str
    trials: list[Trial]  # seed by seed, so that a sweep cut short still has every row
    warnings: list[str]
    trains_here: bool = True  # and not on Slurm


class _Combination(NamedTuple):
    variant: str | None
    label: str
    settings: Settings


def expand(
    preset: str | Path, definition: Definition, name: str | None = None, trains_here: bool = True
) -> Sweep:
    """Later layers win: the preset, the shared settings, the variant, the grid, the seed."""
    path = find_preset(preset)
    base = read_settings(path) | definition.shared
    title = f"Invalid sweep of {path}"
    if faults := list(_definition_faults(definition, name)):
        raise InputError(title, "\n".join(faults))
    combinations = list(_combine(definition))
    stored = _stored_sweeps()
    name = name or _find_name(base, definition, stored)
    earlier = _StoredSweep(stored.get(name, []))
    trials: dict[str, Trial] = {}
    first_presets: list[Preset] = []
    labels_by_fault: dict[str, dict[str, None]] = defaultdict(dict)
    for seed, combination in product(definition.seeds or [base.get("seed", 0)], combinations):
        try:
            settings = base | combination.settings | {"seed": seed}
            built = earlier.build(combination.variant, settings, str(path))
            if len(first_presets) < len(combinations):  # the plan is the same for every seed
                plan = plan_run(built)
                if trains_here:
                    check_fit_on_host(plan)
                first_presets.append(built)
        except InputError as error:
            problems = error.problems if isinstance(error, PresetError) else [error]
            for problem in problems:
                labels_by_fault[str(problem)][combination.label] = None
            continue
        trial = Trial(combination.variant, _named(built, combination.label))
        trials.setdefault(trial.identity, trial)
    if labels_by_fault:
        faults = [
            fault + _place(list(labels), len(combinations))
            for fault, labels in labels_by_fault.items()
        ]
        raise InputError(title, "\n".join(faults))
    warnings = list(_twin_warnings(combinations, first_presets))
    if earlier.kept:
        warnings.append(
            f"Sweep {name} keeps the defaults that it began with: "
            f"{describe_settings(earlier.kept)}. To use today's, give it another name."
        )
    return Sweep(name, list(trials.values()), warnings, trains_here)


def _stored_sweeps() -> dict[str, list[Run]]:
    """Each one's runs, oldest first."""
    stored = defaultdict(list)
    for run, summary in reversed(scan_runs().runs):
        if summary.sweep:
            stored[summary.sweep].append(run)
    return stored


class _StoredSweep:
    """Its new runs must compare with its old ones, even if a key's default has changed since."""

    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        self.kept: Settings = {}  # all that `build` took from the stored runs
        self._changed_keys = changed_defaults(runs[0].path) if runs else ()

    def build(self, variant: str | None, settings: Settings, source: str) -> Preset:
        """Where `settings` leave such a key unset, it gets the value that the stored runs share."""
        preset = build_preset(settings, source)
        if not (unset := [key for key in self._changed_keys if key not in settings]):
            return preset
        kind = variant, preset.method
        alike = [run for run in self.runs if (run.record.sweep_variant, run.preset.method) == kind]
        first, *others = (settings_of(run.preset) for run in alike or self.runs)
        shared = {key: first[key] for key in unset if all(o[key] == first[key] for o in others)}
        today = settings_of(preset)
        self.kept |= {key: value for key, value in shared.items() if value != today[key]}
        return build_preset(shared | settings, source)

    def is_made_by(self, base: Settings, definition: Definition) -> bool:
        """Whether each variant that both have would make its latest stored run again."""
        variants = {each.variant: each.settings for each in _combine(definition)}
        latest = {run.record.sweep_variant: run.preset for run in self.runs}
        for variant in (shared := latest.keys() & variants.keys()):
            stored, values = Trial(variant, latest[variant]), settings_of(latest[variant])
            point = {key: values.get(key) for key in ("seed", *definition.grid)}
            try:
                asked = Trial(variant, self.build(variant, base | variants[variant] | point, ""))
            except InputError:
                return False
            if asked.identity not in (stored.identity, stored.identity_as_asked):
                return False
        return bool(shared)


def _find_name(base: Settings, definition: Definition, stored: dict[str, list[Run]]) -> str:
    """A name's digest changes with the keys' defaults, so a stored sweep may go by another."""
    if (name := _derive_name(base, definition)) in stored:
        return name
    stem = name.rpartition("-")[0]
    alike = {n: _StoredSweep(runs) for n, runs in stored.items() if n.rpartition("-")[0] == stem}
    same = [other for other, sweep in alike.items() if sweep.is_made_by(base, definition)]
    return min(same, key=lambda other: len(alike[other].kept), default=name)


def _definition_faults(definition: Definition, name: str | None) -> Iterator[str]:
    grid, variants = definition.grid, definition.variants
    runs = math.prod(len(axis) or 1 for axis in [variants, definition.seeds, *grid.values()])
    if runs > MAX_RUNS:
        yield f"It has {runs:,} runs, and the limit is {MAX_RUNS:,}. Split it."
    for text in [*variants, *([] if name is None else [name])]:
        if not text.strip() or len(text) > MAX_NAME:
            yield f"A sweep's or a variant's name takes 1 to {MAX_NAME} characters."
    if name == "latest":
        yield "The name latest stands for the newest run. Choose another."
    if "name" in grid:
        yield "name: decides nothing, so it cannot be in the grid"
    if "seed" in grid or any("seed" in settings for settings in variants.values()):
        yield "seed: give the seeds once, with --seeds or as seeds = [0, 1] in the sweep file"
    for key in grid:
        if setters := [variant for variant, settings in variants.items() if key in settings]:
            yield f"{key}: is set by both the grid and the variant {setters[0]}; keep one"


def _combine(definition: Definition) -> Iterator[_Combination]:
    variants = definition.variants or {"": {}}
    for (variant, settings), *values in product(variants.items(), *definition.grid.values()):
        point = dict(zip(definition.grid, values, strict=True))
        # Runs that differ only in keys that decide nothing would count as one, but for this.
        undeciding = {key: value for key, value in point.items() if not is_deciding(key)}
        yield _Combination(
            variant=_join(variant, describe_settings(undeciding)) or None,
            label=_join(variant, describe_settings(point)),
            settings=settings | point,
        )


def _join(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _named(preset: Preset, label: str) -> Preset:
    seed = f", seed {preset.seed}"
    name = _join(preset.name, label)[: MAX_NAME - len(seed)] + seed
    return preset.model_copy(update={"name": name})


def _place(labels: list[str], combinations: int) -> str:
    if len(labels) == combinations:
        return ""
    named, more = "; ".join(labels[:_NAMED_IN_A_FAULT]), len(labels) - _NAMED_IN_A_FAULT
    return f" (in {named}; and {more} more)" if more > 0 else f" (in {named})"


def _twin_warnings(combinations: list[_Combination], presets: list[Preset]) -> Iterator[str]:
    """As when an ablation switches off a noise that the preset does not use."""
    seen: dict[str, _Combination] = {}
    for combination, preset in zip(combinations, presets, strict=True):
        effective = deciding_settings(preset)
        for gate, chance in preset.traits.gates.items():
            effective |= {k: chance for k in effective if k.endswith(f".{gate}.probability")}
        twin = seen.setdefault(json.dumps([effective, preset.runtime.model_dump()]), combination)
        if twin.label != combination.label:
            keys = sorted(twin.settings.keys() ^ combination.settings.keys())
            idle = describe_settings({key: effective[key] for key in keys if key in effective})
            cause = f", as the preset in effect has {idle}" if idle else ""
            yield f"{twin.label} and {combination.label} are the same experiment{cause}."


def _derive_name(base: Settings, definition: Definition) -> str:
    """It stays the same with more seeds, grid values or variants, and with new preset fields."""
    fields = preset_fields()
    chosen = {
        key: float(value) if isinstance(value, int) and abs(value) < 1e308 else value
        for key, value in base.items()
        if key in fields and is_deciding(key) and key not in ("seed", *definition.grid)
        if value != fields[key].default
    }
    digest = hashlib.sha256(json.dumps(chosen, sort_keys=True, default=str).encode()).hexdigest()
    words = [str(base["name"]), definition.title, *sorted(definition.grid)]
    return f"{slug('-'.join(filter(None, words)))}-{digest[:6]}"
