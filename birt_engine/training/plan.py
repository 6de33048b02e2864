"""What a preset implies, worked out without torch and without reading an image."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from birt_engine.backbones.pretrained_sizes import PretrainedSizes
from birt_engine.backbones.sizes import count_parameters
from birt_engine.common.errors import PresetError
from birt_engine.common.progress import Progress, no_progress
from birt_engine.config.presets.known_data import KNOWN_DATA
from birt_engine.config.presets.preset import Preset
from birt_engine.config.presets.tasks import equal_shares, task_ranges, task_sizes
from birt_engine.data.tasks.curriculum import ImageCounts
from birt_engine.data.tasks.preflight import checked_curriculum, survey_for_training
from birt_engine.memory.budget import Costs, class_share
from birt_engine.methods.registry import method_named
from birt_engine.runs.trackers.base import tracker_doubts

FEW_ROWS = 5  # of a class in the memory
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
    # Each task's training images by class number. Unset, `data.tasks` cuts the classes.
    task_counts: list[dict[int, int]] | None = None
    domains: list[str] = field(default_factory=list)  # each task's, if tasks are domains
    warnings: list[str] = field(default_factory=list)  # those that need no image opened
    inherited_rows: list[int] = field(default_factory=list)  # a lesson's memory, by class
    own_classes: list[list[int]] | None = None  # by task; unset, all that it trains on

    @cached_property
    def _task_counts(self) -> list[dict[int, int]]:
        if self.task_counts:
            return self.task_counts
        spans = task_ranges(task_sizes(self.preset.data.tasks, len(self.class_names)))
        return [{label: self.train_counts[label] for label in span} for span in spans]

    @cached_property
    def _counts_so_far(self) -> list[list[int]]:
        """After each task, the training images that each class has had."""
        inherited = Counter(dict(enumerate(self.inherited_rows)))
        _, *totals = accumulate(map(Counter[int], self._task_counts), initial=inherited)
        return [list(total.values()) for total in totals]

    @property
    def _own_classes(self) -> list[list[int]]:
        return self.own_classes or [sorted(counts) for counts in self._task_counts]

    @property
    def tasks(self) -> list[range]:
        """From each task's lowest class number to its highest."""
        return [range(min(labels), max(labels) + 1) for labels in self._own_classes]

    @property
    def task_names(self) -> list[list[str]]:
        return [[self.class_names[label] for label in each] for each in self._own_classes]

    @property
    def parameters(self) -> int:
        """Of g and f_w."""
        return count_parameters(self.preset, self.channels, len(self.class_names))

    @property
    def task_images(self) -> list[int]:
        return [sum(counts.values()) for counts in self._task_counts]

    @property
    def _balanced_images(self) -> list[int]:
        finetune = self.preset.finetune
        if finetune.source == "memory":
            return [self._rows_held(counts) for counts in self._counts_so_far]
        return [sum(equal_shares(finetune.images, counts)) for counts in self._counts_so_far]

    def _rows_held(self, counts: list[int]) -> int:
        """By the memory, once its classes have had that many images."""
        if not self.preset.traits.herds:  # then it fills up, in any shares
            return min(self.memory_rows, sum(counts))
        share = class_share(self._memory_costs.capacity(self.preset.memory, len(counts)), counts)
        return sum(min(share, count) for count in counts)

    def _steps(self, images: int, epochs: int) -> int:
        return epochs * math.ceil(images / self.preset.training.batch_size)

    def _epochs(self, images: int) -> int:
        return self.preset.traits.epochs(self.preset.training, self._steps(images, 1))

    @property
    def _finetune_epochs(self) -> int:
        return self.preset.finetune.epochs if self.preset.finetunes else 0

    @property
    def training_steps(self) -> list[int]:
        """By task."""
        return [self._steps(images, self._epochs(images)) for images in self.task_images]

    @property
    def _replaying_steps(self) -> list[int]:
        """By task, of those that follow another."""
        return [steps for steps in self.training_steps[0 if self.inherited_rows else 1 :] if steps]

    @property
    def finetune_steps(self) -> list[int]:
        """By task."""
        return [self._steps(images, self._finetune_epochs) for images in self._balanced_images]

    @property
    def anytime_scores(self) -> int:
        """How often `evaluation.every_steps` scores the model."""
        every_steps = self.preset.evaluation.every_steps
        return sum(self.training_steps) // every_steps if every_steps else 0

    @property
    def total_images(self) -> int:
        tuning = self._finetune_epochs * sum(self._balanced_images)
        return sum(self._epochs(images) * images for images in self.task_images) + tuning

    @property
    def image_bytes(self) -> int:
        return self.channels * self.preset.data.image_size**2

    @property
    def memory_bytes(self) -> int:
        """Of the episodic memory at its fullest."""
        costs, memory = self._memory_costs, self.preset.memory
        totals = (costs.total(memory, self._rows_held(c), len(c)) for c in self._counts_so_far)
        return max(totals) if self.preset.has_memory else 0

    @property
    def memory_rows(self) -> int:
        """The most that the memory may hold."""
        return self._memory_costs.capacity(self.preset.memory, len(self.class_names))

    @property
    def crowding(self) -> str | None:
        """A warning, if the memory leaves each class few rows."""
        classes, memory = len(self.class_names), self.preset.memory
        if not self.preset.has_memory or (share := self.memory_rows // classes) >= FEW_ROWS:
            return None
        enough = FEW_ROWS * classes
        if memory.bytes:
            remedy = f"memory.bytes={self._memory_costs.total(memory, enough, classes)}"
        else:
            remedy = f"memory.size={enough}"
        return (
            f"The memory leaves each of the {classes} classes only {share} of its rows, so old "
            f"ones may be forgotten. --set {remedy} lets it grow."
        )

    @property
    def _memory_costs(self) -> Costs:
        method = method_named(self.preset.method)
        return method.memory_costs(self.preset, self.channels, len(self.class_names))

    @property
    def doubts(self) -> list[str]:
        """Warnings about the settings, such as too few steps for them."""
        later_steps = self._replaying_steps
        method = method_named(self.preset.method)
        doubts = list(method.doubts(self.preset, min(later_steps))) if later_steps else []
        doubts += [*self._anytime_doubts(), *tracker_doubts(self.preset.runtime)]
        is_photos = self.preset.model.pretrained and later_steps and not self.inherited_rows
        return [*doubts, self.crowding] if is_photos and self.crowding else doubts

    def _anytime_doubts(self) -> Iterator[str]:
        if self.preset.evaluation.every_steps and not self.anytime_scores:
            steps = sum(self.training_steps)
            yield f"The run has only {steps} training steps. Lower evaluation.every_steps."
        if self.anytime_scores and not self.preset.traits.takes_gradients:
            yield (
                f"{self.preset.method} changes its answers only when a task ends, so "
                "evaluation.every_steps scores it as the task before left it."
            )

    @property
    def gates(self) -> dict[str, GatePlan]:
        chances = sum(self._replaying_steps)
        return {gate: GatePlan(p, chances) for gate, p in self.preset.traits.gates.items()}


def plan_run(preset: Preset, progress: Progress = no_progress) -> Plan:
    """`data.path` is surveyed, which takes a moment when it holds many files."""
    if (sizes := PretrainedSizes.of(preset)) and (problems := list(sizes.problems())):
        raise PresetError(preset.name, problems)
    if survey := survey_for_training(preset.data, progress):
        survey.refuse()
        counts, channels = ImageCounts.of_survey(survey), 3
    else:
        known = KNOWN_DATA[preset.data.dataset]
        channels = known.channels
        counts = ImageCounts.of_counts(known.class_names, known.train_counts, known.test_counts)
    curriculum = checked_curriculum(counts, preset)
    return Plan(
        preset,
        curriculum.class_names,
        curriculum.train_counts,
        curriculum.evaluation_counts,
        channels,
        curriculum.task_counts,
        curriculum.domains,
        (survey.cautions if survey else []) + curriculum.warnings,
        own_classes=curriculum.task_classes,
    )
