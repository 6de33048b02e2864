"""The arithmetic of cutting classes into tasks, and images into splits and shares."""

import hashlib
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from birt_engine.settings.data import Data


def task_sizes(tasks: int | Sequence[int], classes: int) -> list[int]:
    """Earlier tasks take the remainder: 10 classes in 3 tasks are 4, 3 and 3."""
    if not isinstance(tasks, int):
        return list(tasks)
    size, larger = divmod(classes, tasks)
    return [size + (task < larger) for task in range(tasks)]


def task_ranges(sizes: Sequence[int]) -> list[range]:
    """Each task's classes, numbered in the order of learning."""
    return [range(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def class_order(data: Data, class_names: Sequence[str]) -> list[int]:
    """The data set's labels, in the order of learning."""
    labels = range(len(class_names))
    if data.class_order == "natural":
        return list(labels)
    if data.class_order == "shuffled":
        # Sorting by a hash gives the same order under every version of Python and NumPy.
        seed = data.class_order_seed
        return sorted(labels, key=lambda label: hashlib.sha256(b"%d %d" % (seed, label)).digest())
    return [class_names.index(c) if isinstance(c, str) else c for c in data.class_order]


class ClassSplit(NamedTuple):
    """How many of one class's images serve each purpose."""

    held_for_test: int
    held_for_validation: int
    train: int
    evaluation: int


def split_class(data: Data, images: int, test_images: int | None) -> ClassSplit:
    """`test_images` is None when the data has no test split."""
    for_test = _hold_out(images, data.test_share) if test_images is None else 0
    for_validation = _hold_out(images - for_test, data.validation_share)
    train = images - for_test - for_validation
    evaluation = for_validation if data.validation_share else test_images or for_test
    return ClassSplit(
        for_test,
        for_validation,
        train=min(train, data.train_per_class or train),
        evaluation=min(evaluation, data.test_per_class or evaluation),
    )


def _hold_out(images: int, share: float) -> int:
    """At least one image, but never the last."""
    return min(max(1, round(images * share)), images - 1) if share else 0


def equal_shares(budget: int, available: Sequence[int]) -> list[int]:
    """Each class's share of a budget. A class with fewer images keeps them all (Algorithm 4)."""
    return [min(budget // len(available), images) for images in available]
