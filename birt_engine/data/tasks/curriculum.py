"""From counts alone: the order of learning, the tasks, and how many images serve each purpose."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from natsort import natsorted

from birt_engine.common.errors import InputError, PresetError, Problem
from birt_engine.common.text import counted, some
from birt_engine.config.presets.tasks import (
    ClassSplit,
    listed_order,
    order_faults,
    split_class,
    task_ranges,
    task_sizes,
)
from birt_engine.config.schema.data import Data
from birt_engine.data.layouts.names import Split
from birt_engine.data.layouts.table import Survey
from birt_engine.data.tasks.protocols import ClassKey, TaskCounts, apply_protocols

UNEQUAL = 10  # the ratio of the largest class to the smallest that earns a warning
Place = tuple[str, str | None, Split]  # a class, a domain and a split


class ImageCounts(NamedTuple):
    class_names: list[str]  # of training, in their natural order
    by_place: Mapping[Place, int]
    split_names: Mapping[Split, str]
    # Once the held-out images have been chosen. Groups can keep them from having the usual sizes.
    sizes: Mapping[ClassKey, ClassSplit] | None = None

    @classmethod
    def of_survey(cls, survey: Survey) -> "ImageCounts":
        counts = Counter((row.class_name, row.domain, row.split) for row in survey.rows)
        trained = {name for name, _, split in counts if split == "train"}
        return cls([n for n in survey.class_names if n in trained], counts, survey.split_names)

    @classmethod
    def of_counts(
        cls, class_names: list[str], train: list[int], test: list[int] | None = None
    ) -> "ImageCounts":
        splits: dict[Split, list[int]] = (
            {"train": train, "test": test} if test else {"train": train}
        )
        counts: dict[Place, int] = {
            (name, None, split): count
            for split, by_class in splits.items()
            for name, count in zip(class_names, by_class, strict=True)
        }
        return cls(class_names, counts, {split: split for split in splits})


class TaskClass(NamedTuple):
    """The images of one class in one task."""

    class_name: str
    domain: str | None
    sizes: ClassSplit
    evaluated: Split  # where its evaluation images come from; `train` if they are held out

    @property
    def key(self) -> ClassKey:
        return self.class_name, self.domain


@dataclass
class Curriculum:
    class_names: list[str]  # in the order in which they are first met
    tasks: list[list[TaskClass]]  # each is evaluated on its own classes
    train_sizes: (
        TaskCounts  # what each is trained on: all of their images, unless a protocol is set
    )
    split_seed: int
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def entries(self) -> list[TaskClass]:
        return [entry for task in self.tasks for entry in task]

    @cached_property
    def label_of(self) -> dict[str, int]:
        return {name: label for label, name in enumerate(self.class_names)}

    @property
    def domains(self) -> list[str]:
        """Each task's, if tasks are domains."""
        return [domain for task in self.tasks if (domain := task[0].domain)]

    @property
    def task_counts(self) -> list[dict[int, int]]:
        """Each task's training images, by class number."""
        counts: list[dict[int, int]] = [Counter() for _ in self.train_sizes]
        for task, sizes in zip(counts, self.train_sizes, strict=True):
            for (name, _), count in sizes.items():
                task[self.label_of[name]] += count
        return [dict(task) for task in counts]

    @property
    def follows_protocol(self) -> bool:
        return self.train_sizes != _whole(self.tasks)

    @property
    def task_classes(self) -> list[list[int]]:
        """Each task's own. Across blurry borders, it trains on others too."""
        return [sorted(self.label_of[entry.class_name] for entry in task) for task in self.tasks]

    @property
    def train_counts(self) -> list[int]:
        return self._by_class(each for task in self.train_sizes for each in task.items())

    @property
    def evaluation_counts(self) -> list[int]:
        return self._by_class((entry.key, entry.sizes.evaluation) for entry in self.entries)

    def _by_class(self, counts: Iterable[tuple[ClassKey, int]]) -> list[int]:
        totals = dict.fromkeys(self.class_names, 0)
        for (name, _), count in counts:
            totals[name] += count
        return list(totals.values())

    def protocol_rows(self) -> list[int]:
        """Task after task, the places of its images among all the classes' training images.

        The run's seed plays no part, and the images of 1 shot are among those of 5.
        """
        shuffled, start = {}, 0
        for entry in self.entries:
            seeds = (ascii((self.split_seed, entry.key, n)) for n in range(entry.sizes.train))
            ranks = {
                row: hashlib.sha256(seed.encode()).digest() for row, seed in enumerate(seeds, start)
            }
            shuffled[entry.key] = iter(sorted(ranks, key=ranks.__getitem__))
            start += entry.sizes.train
        taken = (islice(shuffled[key], n) for task in self.train_sizes for key, n in task.items())
        return [row for rows in taken for row in sorted(rows)]

    def join_tasks(self) -> None:
        self.tasks = [self.entries]
        self.train_sizes = _whole(self.tasks)

    def refuse_untested_tasks(self, data: Data) -> None:
        for number, task in enumerate(self.tasks, 1):
            if not any(entry.sizes.evaluation for entry in task):
                remedy = "Add images, or choose fewer data.tasks"
                if task[0].evaluated == "validation":
                    remedy += ", or set data.validation=none"
                elif any(entry.sizes.train > 1 for entry in task):
                    remedy += ", or set data.group=none if the grouped images are unrelated"
                raise InputError(
                    f"Too few images in {data.path}",
                    f"Task {number} has none to evaluate on: {_names(task)}. {remedy}.",
                )


def arrange(counts: ImageCounts, data: Data) -> Curriculum:
    """The caller has checked `data.tasks` and `data.class_order` against the classes."""
    names = [counts.class_names[label] for label in class_order(data, counts.class_names)]
    places: list[list[ClassKey]]
    if data.scenario == "domains":
        places = [[(name, domain) for name in names] for domain in _domains(counts, data)]
    else:
        ranges = task_ranges(task_sizes(data.tasks, len(names)))
        places = [[(names[label], None) for label in labels] for labels in ranges]
    tasks = [
        [
            task_class(*place, counts, data)
            for place in task
            if counts.by_place.get((*place, "train"))
        ]
        for task in places
    ]
    met = dict.fromkeys(entry.class_name for task in tasks for entry in task)
    curriculum = Curriculum(list(met), tasks, _whole(tasks), data.split_seed)
    curriculum.warnings += _gaps(curriculum, counts, data)
    curriculum.warnings += _imbalance(curriculum)
    curriculum.notes += _sources(counts, data)
    # After the warnings, which are about what the user did not choose.
    curriculum.train_sizes = apply_protocols(curriculum.train_sizes, data, counts.class_names)
    return curriculum


def class_order(data: Data, class_names: Sequence[str]) -> list[int]:
    """The data set's labels, in the order of learning."""
    return _in_order(listed_order(data, class_names), class_names, data)


def _in_order(order: Sequence[int | str], names: Sequence[str], data: Data) -> list[int]:
    """Places in `names`. `order` is `natural`, a shuffle's name, or a list of places or names."""
    places, seed = range(len(names)), data.class_order_seed
    if order == "natural":
        return list(places)
    if not isinstance(order, str):
        return [names.index(entry) if isinstance(entry, str) else entry for entry in order]
    if data.class_shuffle == "hash":
        return sorted(places, key=lambda place: hashlib.sha256(b"%d %d" % (seed, place)).digest())
    from numpy.random import RandomState  # slow to import; NumPy never changes its stream

    return [int(place) for place in RandomState(seed).permutation(len(names))]


def _whole(tasks: list[list[TaskClass]]) -> TaskCounts:
    return [{entry.key: entry.sizes.train for entry in task} for task in tasks]


def _domains(counts: ImageCounts, data: Data) -> list[str]:
    domains = natsorted(sorted({d for _, d, split in counts.by_place if d and split == "train"}))
    if isinstance(data.domain_order, list) and (faults := order_faults(data.domain_order, domains)):
        problem = Problem("data.domain_order", f"must list each domain once; {faults}")
        raise PresetError(f"for {data.path}", [problem])
    return [domains[n] for n in _in_order(data.domain_order, domains, data)]


def evaluated_split(split_names: Mapping[Split, str], data: Data) -> Split:
    wanted: Split = "validation" if data.validation_share else "test"
    return wanted if wanted in split_names else "train"


def task_class(name: str, domain: str | None, counts: ImageCounts, data: Data) -> TaskClass:
    train, validation, test = (
        counts.by_place.get((name, domain, split), 0) for split in ("train", "validation", "test")
    )
    evaluated = evaluated_split(counts.split_names, data)
    tuned_on = validation if evaluated == "validation" else None
    sizes = (
        counts.sizes[name, domain]
        if counts.sizes
        else split_class(data, train, test or None, tuned_on)
    )
    return TaskClass(
        name, domain, sizes, "train" if evaluated == "test" and not test else evaluated
    )


def _names(entries: Sequence[TaskClass]) -> str:
    return some(_named(*entry.key) for entry in entries)


def _named(name: str, domain: str | None) -> str:
    return f"{name} in {domain}" if domain else name


def _gaps(curriculum: Curriculum, counts: ImageCounts, data: Data) -> Iterator[str]:
    entries, evaluated = curriculum.entries, evaluated_split(counts.split_names, data)
    untested = [c for c in entries if c.evaluated == "train" and c.sizes.evaluation]
    if evaluated == "test" and untested:
        yield (
            f"{counts.split_names['test']} lacks {counted(len(untested), 'class')}, so "
            f"{data.test_share:.0%} of the training images are held out: {_names(untested)}."
        )
    if unseen := [entry for entry in entries if not entry.sizes.evaluation]:
        count = counted(len(unseen), "class")
        yield f"There is nothing to evaluate for {count}, which no figure covers: {_names(unseen)}."
    taught = {(entry.class_name, entry.domain) for entry in entries}
    strays = [p for p in counts.by_place if p[2] == evaluated and p[:2] not in taught]
    if strays:
        count = counted(sum(counts.by_place[place] for place in strays), "image")
        names = some(_named(name, domain) for name, domain, _ in strays)
        yield f"Left out {count} of {counts.split_names[evaluated]} that training lacks: {names}."
    if data.scenario == "domains":
        classes = len(curriculum.class_names)
        if short := [f"{t[0].domain} has {len(t)}" for t in curriculum.tasks if len(t) < classes]:
            yield f"Not every domain has all {classes} classes: {some(short)}."


def _imbalance(curriculum: Curriculum) -> Iterator[str]:
    splits = {"evaluation": curriculum.evaluation_counts, "training": curriculum.train_counts}
    for purpose, counts in splits.items():
        ranked = sorted(p for p in zip(counts, curriculum.class_names, strict=True) if p[0])
        if ranked and ranked[-1][0] >= UNEQUAL * ranked[0][0]:
            (fewest, smallest), (most, largest) = ranked[0], ranked[-1]
            yield (
                f"The classes are very unequal: {largest} has {most:,} {purpose} images "
                f"({most / sum(counts):.0%} of all), and {smallest} has {fewest:,}. "
                "Read the balanced accuracy beside the accuracy."
            )
            return


def _sources(counts: ImageCounts, data: Data) -> Iterator[str]:
    names = counts.split_names
    if "test" not in names:
        share = f"{data.test_share:.0%}"
        yield f"The data has no test set, so {share} of each class is held out for testing."
    if "validation" in names and data.validation_share:
        yield f"Tuning is on {names['validation']}, and no training image is held out for it."
    elif "validation" in names:
        yield f"{names['validation']} is used only for tuning, with data.validation_share above 0."
