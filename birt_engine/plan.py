"""What a preset implies, worked out without torch and without reading an image."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import psutil

from birt_engine.backbones.sizes import attended_tokens, count_parameters, representation_shape
from birt_engine.data.layout import class_faults, holds_class_folders, scan_layout, unusable_images
from birt_engine.errors import InputError, PresetError
from birt_engine.methods.registry import method_named
from birt_engine.preset.conflicts import class_conflicts
from birt_engine.preset.known_data import KNOWN_DATA, KnownData
from birt_engine.preset.schema import Preset
from birt_engine.preset.tasks import (
    class_order,
    equal_shares,
    split_class,
    task_ranges,
    task_sizes,
)
from birt_engine.text import format_bytes

FLOAT_BYTES = 4
RARELY = 3  # a gate that is expected to fire less often stays shut in over 5% of runs


class GatePlan(NamedTuple):
    probability: float
    chances: int

    @property
    def expected(self) -> float:
        return self.probability * self.chances

    @property
    def about_never(self) -> bool:
        """It is switched on, yet may well not fire at all."""
        return self.probability > 0 and self.expected < RARELY


@dataclass(frozen=True)
class Plan:
    """Classes are in the order of learning."""

    preset: Preset
    class_names: list[str]
    train_counts: list[int]
    evaluation_counts: list[int]
    channels: int

    @cached_property
    def tasks(self) -> list[range]:
        return task_ranges(task_sizes(self.preset.data.tasks, len(self.class_names)))

    @property
    def task_names(self) -> list[list[str]]:
        return [self.class_names[task.start : task.stop] for task in self.tasks]

    @property
    def parameters(self) -> int:
        """Of g and f_w."""
        return count_parameters(self.preset, self.channels, len(self.class_names))

    def _task_images(self, task: range) -> int:
        return sum(self.train_counts[task.start : task.stop])

    def _balanced_images(self, task: range) -> int:
        finetune = self.preset.finetune
        budget = self.preset.memory.size if finetune.source == "memory" else finetune.images
        return sum(equal_shares(budget, self.train_counts[: task.stop]))

    def _steps(self, images: int, epochs: int) -> int:
        return epochs * math.ceil(images / self.preset.training.batch_size)

    @property
    def _finetune_epochs(self) -> int:
        return self.preset.finetune.epochs if self.preset.finetunes else 0

    @property
    def training_steps(self) -> list[int]:
        """By task."""
        epochs = self.preset.training.epochs
        return [self._steps(self._task_images(task), epochs) for task in self.tasks]

    @property
    def finetune_steps(self) -> list[int]:
        """By task."""
        return [self._steps(self._balanced_images(t), self._finetune_epochs) for t in self.tasks]

    @property
    def total_images(self) -> int:
        tuning = self._finetune_epochs * sum(map(self._balanced_images, self.tasks))
        return self.preset.training.epochs * sum(self.train_counts) + tuning

    @property
    def image_bytes(self) -> int:
        return self.channels * self.preset.data.image_size**2

    @property
    def memory_bytes(self) -> int:
        """Of the episodic memory at its fullest."""
        method = method_named(self.preset.method)
        exemplar_bytes = (
            method.extra_row_bytes(len(self.class_names))
            + {
                "nothing": 0,
                "images": self.image_bytes,
                "representations": FLOAT_BYTES * math.prod(representation_shape(self.preset)),
            }[method.stores]
        )
        size, counts = self.preset.memory.size, self.train_counts
        return exemplar_bytes * max(sum(equal_shares(size, counts[: t.stop])) for t in self.tasks)

    @property
    def gates(self) -> dict[str, GatePlan]:
        chances = sum(self.training_steps[1:])
        return {gate: GatePlan(p, chances) for gate, p in self.preset.traits.gates.items()}

    @property
    def device_bytes(self) -> dict[str, int]:
        """A low estimate of what a run holds at once, by the keys that would shrink each part."""
        model = self.preset.model
        rows = min(self.preset.training.batch_size, max(map(self._task_images, self.tasks)))
        if self.preset.has_memory and len(self.tasks) > 1:
            rows += self.preset.replay_batch_size
        activations = (
            rows * attended_tokens(self.preset) * model.blocks * (4 * model.width + model.mlp_width)
        )
        images = sum(self.train_counts) + sum(self.evaluation_counts)
        return {
            # The weights, their gradients and Adam's two moments.
            "the model (model.width, model.blocks)": 4 * FLOAT_BYTES * self.parameters,
            "a step (training.batch_size, model.patch_size)": FLOAT_BYTES * activations,
            # While it is rebuilt, the old rows and the new exist together.
            "the memory (memory.size)": 2 * self.memory_bytes,
            "the images (data.image_size)": images * self.image_bytes,
        }


def plan_run(preset: Preset) -> Plan:
    """Class folders are listed, which takes a moment when they hold many files."""
    known = _survey(preset)
    if conflicts := list(class_conflicts(preset, known.class_names)):
        raise PresetError(preset.name, [conflict.problem for conflict in conflicts])
    order, tests = class_order(preset.data, known.class_names), known.test_counts
    splits = [
        split_class(preset.data, known.train_counts[label], tests[label] if tests else None)
        for label in order
    ]
    return Plan(
        preset,
        class_names=[known.class_names[label] for label in order],
        train_counts=[split.train for split in splits],
        evaluation_counts=[split.evaluation for split in splits],
        channels=known.channels,
    )


def _survey(preset: Preset) -> KnownData:
    data = preset.data
    root = Path(data.path) if data.path else None
    if root is None or (
        data.dataset != "folder" and root.is_dir() and not holds_class_folders(root)
    ):
        return KNOWN_DATA[data.dataset]
    layout = scan_layout(root)
    if faults := class_faults(layout):
        raise unusable_images(root, faults)
    names = list(layout.train)
    tests = [len(layout.test[name]) for name in names] if layout.test else None
    return KnownData(names, [len(layout.train[name]) for name in names], tests, channels=3)


def check_fit(plan: Plan, capacity_bytes: int, device: str) -> None:
    parts = plan.device_bytes
    if (needed := sum(parts.values())) > capacity_bytes:
        largest = max(parts, key=parts.__getitem__)
        raise InputError(
            f"Preset {plan.preset.name} does not fit",
            f"It needs at least {format_bytes(needed)}, and the limit of the {device} is "
            f"{format_bytes(capacity_bytes)}. Shrink {largest}: {format_bytes(parts[largest])}.",
        )


def check_fit_on_host(plan: Plan) -> None:
    """Before a device is chosen, this machine's memory stands in for it."""
    check_fit(plan, psutil.virtual_memory().total, "host")
