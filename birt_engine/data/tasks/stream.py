"""A preset's data as a stream of tasks: one set of images for training, and one for evaluation."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import torch

from birt_engine.backbones.sizes import settled
from birt_engine.common.limits import stays_mapped
from birt_engine.common.progress import Progress
from birt_engine.common.task import Task
from birt_engine.config.presets.preset import Preset
from birt_engine.config.schema.data import Data
from birt_engine.data.builtin.digits import load_digits
from birt_engine.data.builtin.source import Indices, Source
from birt_engine.data.images.image_set import Images, MappedRows
from birt_engine.data.tasks.curriculum import Curriculum
from birt_engine.data.tasks.fingerprint import fingerprint
from birt_engine.data.tasks.preflight import (
    checked_curriculum,
    survey_for_training,
    with_benchmark_rules,
)
from birt_engine.data.tasks.splitting import (
    Selection,
    SplitData,
    split_files,
    split_source,
)


@dataclass(frozen=True)
class TaskStream:
    """Classes are numbered in the order of learning, so the classes seen are always 0 to n - 1."""

    class_names: list[str]
    tasks: list[Task]
    train: Images
    evaluation: Images
    fingerprint: str
    notes: list[str]
    warnings: list[str] = field(default_factory=list)
    has_test_split: bool = False  # or its evaluation images were held out
    data: Data | None = None  # as the images were read. A run must store its `grey_range`.

    @property
    def channels(self) -> int:
        return self.train.pixels.shape[1]

    @property
    def task_names(self) -> list[list[str]]:
        return [[self.class_names[label] for label in task.own_classes] for task in self.tasks]

    @property
    def task_counts(self) -> list[dict[int, int]]:
        """Each task's training images, by class number."""
        counts = (self.train.labels[task.train].bincount().tolist() for task in self.tasks)
        return [{label: count for label, count in enumerate(each) if count} for each in counts]


def load_stream(preset: Preset, progress: Progress, *, mapped: bool = False) -> TaskStream:
    """Image files stay in their mapped cache if `mapped` says so, or if they are many."""
    data, arrange = (
        with_benchmark_rules(settled(preset).data),
        partial(checked_curriculum, preset=preset),
    )
    if survey := survey_for_training(data, progress):
        split_data = split_files(survey, data, arrange, progress)
    else:
        split_data = split_source(_load_source(data, progress), data, arrange)
    stream = stream_of(split_data, progress, mapped)
    return replace(
        stream, data=preset.data.model_copy(update={"grey_range": split_data.data.grey_range})
    )


def _load_source(data: Data, progress: Progress) -> Source:
    if data.dataset == "digits":
        return load_digits()
    from birt_engine.data.builtin.cifar import load_cifar  # torchvision takes seconds to import

    path = Path(data.path) if data.path else None
    return load_cifar(data.dataset, path, progress)


def stream_of(split_data: SplitData, progress: Progress, mapped: bool) -> TaskStream:
    curriculum, train, evaluation = split_data.curriculum, split_data.train, split_data.evaluation
    entries = curriculum.entries
    labels = [curriculum.label_of[entry.class_name] for entry in entries]
    row_bytes = int(np.prod(train.pixels.shape[1:]))
    is_large = stays_mapped(row_bytes * (len(train.places) + len(evaluation.places)))
    mapped = not isinstance(train.pixels, np.ndarray) and (mapped or is_large)
    trained = images_of(train, np.repeat(labels, [entry.sizes.train for entry in entries]), mapped)
    return TaskStream(
        class_names=curriculum.class_names,
        tasks=_tasks(curriculum),
        train=trained.taking(curriculum.protocol_rows())
        if curriculum.follows_protocol
        else trained,
        evaluation=images_of(
            evaluation, np.repeat(labels, [entry.sizes.evaluation for entry in entries]), mapped
        ),
        fingerprint=fingerprint(split_data, progress),
        notes=split_data.notes,
        warnings=split_data.warnings,
        has_test_split=split_data.has_test_split,
        data=split_data.data,
    )


def images_of(selection: Selection, labels: Indices, mapped: bool) -> Images:
    pixels, places = selection.pixels, selection.places
    rows = (
        MappedRows(pixels, places)
        if mapped
        else torch.from_numpy(np.ascontiguousarray(pixels[places]))
    )
    known = selection.files, selection.digests, selection.identities, selection.groups
    return Images(rows, torch.from_numpy(labels), *known)


def _tasks(curriculum: Curriculum) -> list[Task]:
    def spans(counts: list[int]) -> list[torch.Tensor]:
        return [torch.arange(*ends) for ends in pairwise(accumulate(counts, initial=0))]

    train = spans([sum(task.values()) for task in curriculum.train_sizes])
    evaluation = spans([sum(entry.sizes.evaluation for entry in task) for task in curriculum.tasks])
    tasks: list[Task] = []
    own_classes = curriculum.task_classes
    for number, counts in enumerate(curriculum.task_counts):
        known = tasks[-1].seen if tasks else 0
        domain = ", ".join(dict.fromkeys(c.domain for c in curriculum.tasks[number] if c.domain))
        blurred_in = tuple(sorted(counts.keys() - own_classes[number]))
        rows = train[number], evaluation[number]
        tasks.append(Task(*rows, sorted(counts), known, domain or None, blurred_in))
    return tasks
