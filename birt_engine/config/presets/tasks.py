"""The arithmetic of cutting classes into tasks, and images into splits and shares."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from birt_engine.config.schema.data import Data

MOST_AUTO_TASKS = 5


def task_sizes(tasks: int | Literal["auto"] | list[int], classes: int) -> list[int]:
    """Earlier tasks take the remainder: 10 classes in 3 tasks are 4, 3 and 3."""
    if tasks == "auto":
        tasks = max(1, min(MOST_AUTO_TASKS, classes // 2))
    if not isinstance(tasks, int):
        return list(tasks)
    size, larger = divmod(classes, tasks)
    return [size + (task < larger) for task in range(tasks)]


def task_ranges(sizes: Sequence[int]) -> list[range]:
    """Each task's classes, numbered in the order of learning."""
    return [range(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def listed_order(data: Data, class_names: Sequence[str]) -> Sequence[int | str]:
    """Numbers are the names of numbered classes where they can be, and otherwise labels."""
    order = data.class_order
    if isinstance(order, list) and all(map(str.isdecimal, class_names)):
        by_number: dict[int | str, str] = {int(name): name for name in class_names}
        if len(by_number) == len(class_names) and set(order) <= by_number.keys():
            return [by_number[number] for number in order]
    return order


def order_faults(order: Sequence[int | str], names: Sequence[str]) -> str:
    by_name = any(isinstance(entry, str) for entry in order)
    expected: Sequence[int | str] = names if by_name else range(len(names))
    listed = Counter(order)
    faults = {
        "repeated": [entry for entry, times in listed.items() if times > 1],
        "unknown": [entry for entry in listed if entry not in expected],
        "missing": [entry for entry in expected if entry not in listed],
    }
    return "; ".join(f"{fault}: {entries}" for fault, entries in faults.items() if entries)


class ClassSplit(NamedTuple):
    """How many of one class's images serve each purpose."""

    held_for_test: int
    held_for_validation: int
    train: int
    evaluation: int


def split_class(
    data: Data, images: int, test_images: int | None, validation_images: int | None = None
) -> ClassSplit:
    """None stands for a split that the data lacks, and that is held out of `images`."""
    for_test = _hold_out(images, data.test_share) if test_images is None else 0
    share = data.validation_share if validation_images is None else 0
    for_validation = _hold_out(images - for_test, share)
    train = images - for_test - for_validation
    tuned_on, tested_on = validation_images or for_validation, test_images or for_test
    evaluation = tuned_on if data.validation_share else tested_on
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
