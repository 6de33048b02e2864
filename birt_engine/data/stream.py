"""A preset's data as a stream of tasks: one uint8 tensor for training, and one for evaluation."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from birt_engine.data.digits import load_digits
from birt_engine.data.folders import load_folders
from birt_engine.data.images import Images
from birt_engine.data.layout import holds_class_folders
from birt_engine.data.source import Indices, Pixels, Progress, Source
from birt_engine.errors import InputError, PresetError
from birt_engine.preset.conflicts import class_conflicts
from birt_engine.preset.known_data import KNOWN_DATA
from birt_engine.preset.schema import Preset
from birt_engine.preset.tasks import class_order, split_class, task_ranges, task_sizes
from birt_engine.settings.data import Data
from birt_engine.task import Task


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

    @property
    def channels(self) -> int:
        return self.train.pixels.shape[1]

    @property
    def task_names(self) -> list[list[str]]:
        return [[self.class_names[label] for label in task.classes] for task in self.tasks]


def load_stream(preset: Preset, progress: Progress) -> TaskStream:
    data = preset.data
    source = _load_source(data, progress)
    if conflicts := list(class_conflicts(preset, source.class_names)):
        raise PresetError(preset.name, [conflict.problem for conflict in conflicts])
    order = class_order(data, source.class_names)
    names = [source.class_names[label] for label in order]
    train_rows, evaluation_rows = zip(
        *(_split(data, source, label) for label in order), strict=True
    )
    if scarce := [name for name, rows in zip(names, evaluation_rows, strict=True) if not len(rows)]:
        message = f"Each class needs images to train on and to evaluate on: {', '.join(scarce)}."
        raise InputError(f"Too few images in {data.path}", message)
    evaluated = source.train if data.validation_share or source.test is None else source.test
    train = _gather(source.train.pixels, train_rows)
    evaluation = _gather(evaluated.pixels, evaluation_rows)
    notes = list(source.notes)
    if source.test is None:
        notes.append(f"The data has no test set, so {data.test_share:.0%} of each class serves.")
    return TaskStream(
        class_names=names,
        tasks=[
            Task(_rows(train, span), _rows(evaluation, span), list(span), span.start)
            for span in task_ranges(task_sizes(data.tasks, len(names)))
        ],
        train=train,
        evaluation=evaluation,
        fingerprint=_fingerprint(names, train, evaluation),
        notes=notes,
    )


def _gather(pixels: Pixels, rows_by_class: Sequence[Indices]) -> Images:
    gathered = np.ascontiguousarray(pixels[np.concatenate(rows_by_class)])
    labels = np.repeat(np.arange(len(rows_by_class)), [len(rows) for rows in rows_by_class])
    return Images(torch.from_numpy(gathered), torch.from_numpy(labels))


def _rows(images: Images, classes: range) -> torch.Tensor:
    return torch.cat([images.rows_of(label) for label in classes])


def _load_source(data: Data, progress: Progress) -> Source:
    path = Path(data.path) if data.path else None
    if data.dataset == "digits":
        return load_digits(data.image_size)
    if path is None or (data.dataset != "folder" and not holds_class_folders(path)):
        from birt_engine.data.cifar import load_cifar  # torchvision takes seconds to import

        return load_cifar(data.dataset, path, data.image_size, progress)
    source = load_folders(path, data.image_size, progress)
    known = KNOWN_DATA.get(data.dataset)
    if known and len(source.class_names) != len(known.class_names):
        raise InputError(
            f"No {data.dataset} in {path}",
            f"data.path holds {len(source.class_names)} classes, not {len(known.class_names)}. "
            "For other images, set data.dataset to folder.",
        )
    return source


def _split(data: Data, source: Source, label: int) -> tuple[Indices, Indices]:
    """One class's training rows and evaluation rows, whatever the run's own seed."""
    rows = np.flatnonzero(source.train.labels == label)
    test_rows = None if source.test is None else np.flatnonzero(source.test.labels == label)
    sizes = split_class(data, len(rows), None if test_rows is None else len(test_rows))
    if not len(rows):
        return rows, rows
    shuffled = np.random.default_rng([data.split_seed, label]).permutation(rows)
    held_for_test, validation, train = np.split(
        shuffled, np.cumsum([sizes.held_for_test, sizes.held_for_validation])
    )
    test = held_for_test if test_rows is None else test_rows
    evaluation = validation if data.validation_share else test
    return np.sort(train[: sizes.train]), np.sort(evaluation[: sizes.evaluation])


def _fingerprint(names: Sequence[str], *splits: Images) -> str:
    """Of the images themselves: neither their path nor the class order changes it."""
    digest = hashlib.sha256()
    for label, name in sorted(enumerate(names), key=lambda entry: entry[1]):
        for split in splits:
            pixels = split.pixels[split.rows_of(label)]
            digest.update(ascii((name, *pixels.shape)).encode())
            digest.update(pixels.numpy().data)
    return digest.hexdigest()
