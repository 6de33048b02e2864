"""A preset's data as a stream of tasks: one set of images for training, and one for evaluation."""

from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import torch

from birt_engine.common.memory_limit import stays_mapped
from birt_engine.common.progress import Progress
from birt_engine.common.task import Task
from birt_engine.config.presets.preset import Preset
from birt_engine.config.schema.data import Data
from birt_engine.data.builtin.digits import load_digits
from birt_engine.data.builtin.source import Indices, Source
from birt_engine.data.images.fingerprint import fingerprint
from birt_engine.data.images.image_set import Images, MappedRows
from birt_engine.data.tasks.allocation import dealt_rows
from birt_engine.data.tasks.curriculum import Curriculum, ImageCounts
from birt_engine.data.tasks.preflight import checked_curriculum, survey_for_training
from birt_engine.data.tasks.splitting import (
    Selection,
    SplitData,
    counts_of_source,
    open_images,
    split_files,
    split_source,
    splits_in_use,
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
    data = preset.data
    survey = survey_for_training(data, progress)
    if survey is None:
        source = _load_source(data, progress)
        curriculum = checked_curriculum(counts_of_source(source), preset)
        return stream_of(split_source(source, curriculum, data), progress, mapped)
    decoded = open_images(survey, splits_in_use(survey, data), data, progress)
    survey.refuse()
    curriculum = checked_curriculum(ImageCounts.of_survey(survey), preset)
    return stream_of(split_files(survey, decoded, curriculum, data), progress, mapped)


def _load_source(data: Data, progress: Progress) -> Source:
    if data.dataset == "digits":
        return load_digits(data.image_size)
    from birt_engine.data.builtin.cifar import load_cifar  # torchvision takes seconds to import

    path = Path(data.path) if data.path else None
    return load_cifar(data.dataset, path, data.image_size, progress)


def stream_of(split_data: SplitData, progress: Progress, mapped: bool) -> TaskStream:
    curriculum, train, evaluation = split_data.curriculum, split_data.train, split_data.evaluation
    cells = curriculum.cells
    labels = [curriculum.label_of[cell.class_name] for cell in cells]
    row_bytes = int(np.prod(train.pixels.shape[1:]))
    is_large = stays_mapped(row_bytes * (len(train.places) + len(evaluation.places)))
    mapped = split_data.cache is not None and (mapped or is_large)
    trained = images_of(train, np.repeat(labels, [cell.sizes.train for cell in cells]), mapped)
    return TaskStream(
        class_names=curriculum.class_names,
        tasks=_tasks(curriculum),
        train=trained.taking(dealt_rows(curriculum)) if curriculum.follows_protocol else trained,
        evaluation=images_of(
            evaluation, np.repeat(labels, [cell.sizes.evaluation for cell in cells]), mapped
        ),
        fingerprint=fingerprint(split_data, progress),
        notes=split_data.notes,
        warnings=split_data.warnings,
        has_test_split=split_data.has_test_split,
    )


def images_of(selection: Selection, labels: Indices, mapped: bool) -> Images:
    pixels, places = selection.pixels, selection.places
    rows = (
        MappedRows(pixels, places)
        if mapped
        else torch.from_numpy(np.ascontiguousarray(pixels[places]))
    )
    return Images(
        rows, torch.from_numpy(labels), selection.files, selection.digests, selection.identities
    )


def _tasks(curriculum: Curriculum) -> list[Task]:
    def spans(counts: list[int]) -> list[torch.Tensor]:
        return [torch.arange(*ends) for ends in pairwise(accumulate(counts, initial=0))]

    train = spans([sum(task.values()) for task in curriculum.portions])
    evaluation = spans([sum(cell.sizes.evaluation for cell in task) for task in curriculum.tasks])
    tasks: list[Task] = []
    own_classes = curriculum.task_classes
    for number, counts in enumerate(curriculum.task_counts):
        known = tasks[-1].seen if tasks else 0
        domain = ", ".join(dict.fromkeys(c.domain for c in curriculum.tasks[number] if c.domain))
        guests = tuple(sorted(counts.keys() - own_classes[number]))
        rows = train[number], evaluation[number]
        tasks.append(Task(*rows, sorted(counts), known, domain or None, guests=guests))
    return tasks
