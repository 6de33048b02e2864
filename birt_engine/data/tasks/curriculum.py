"""From counts alone: the order of learning, the tasks, and how many images serve each purpose."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from natsort import natsorted

from birt_engine.common.errors import InputError, PresetError, Problem
from birt_engine.config.presets.tasks import (
    ClassSplit,
    class_order,
    in_order,
    order_faults,
    split_class,
    task_ranges,
    task_sizes,
)
from birt_engine.config.schema.data import Data
from birt_engine.data.layouts.table import Split, Survey, counted, some
from birt_engine.data.tasks.protocols.chain import apply_protocols
from birt_engine.data.tasks.protocols.portions import Portions, Source

UNEQUAL = 10  # the ratio of the largest class to the smallest that earns a warning
Place = tuple[str, str | None, Split]  # a class, a domain and a split


class ImageCounts(NamedTuple):
    class_names: list[str]  # of training, in their natural order
    by_place: Mapping[Place, int]
    split_names: Mapping[Split, str]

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


class Cell(NamedTuple):
    """The images of one class in one task."""

    class_name: str
    domain: str | None
    sizes: ClassSplit
    evaluated: Split  # where its evaluation images come from; `train` if they are held out

    @property
    def source(self) -> Source:
        return self.class_name, self.domain


@dataclass
class Curriculum:
    class_names: list[str]  # in the order in which they are first met
    tasks: list[list[Cell]]  # each is evaluated on its own cells
    portions: Portions  # what each is trained on: all of its own cells, unless a protocol is set
    split_seed: int
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def cells(self) -> list[Cell]:
        return [cell for task in self.tasks for cell in task]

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
        counts: list[dict[int, int]] = [Counter() for _ in self.portions]
        for task, portion in zip(counts, self.portions, strict=True):
            for (name, _), count in portion.items():
                task[self.label_of[name]] += count
        return [dict(task) for task in counts]

    @property
    def follows_protocol(self) -> bool:
        return self.portions != _whole(self.tasks)

    @property
    def task_classes(self) -> list[list[int]]:
        """Each task's own. Across blurry borders, it trains on others too."""
        return [sorted(self.label_of[cell.class_name] for cell in task) for task in self.tasks]

    @property
    def train_counts(self) -> list[int]:
        return self._by_class(each for task in self.portions for each in task.items())

    @property
    def evaluation_counts(self) -> list[int]:
        return self._by_class((cell.source, cell.sizes.evaluation) for cell in self.cells)

    def _by_class(self, counts: Iterable[tuple[Source, int]]) -> list[int]:
        totals = dict.fromkeys(self.class_names, 0)
        for (name, _), count in counts:
            totals[name] += count
        return list(totals.values())

    def join_tasks(self) -> None:
        self.tasks = [self.cells]
        self.portions = _whole(self.tasks)

    def refuse_untested_tasks(self, data: Data) -> None:
        for number, task in enumerate(self.tasks, 1):
            if not any(cell.sizes.evaluation for cell in task):
                remedy = "Add images, or choose fewer data.tasks"
                remedy += ", or set data.validation=none" * (task[0].evaluated == "validation")
                raise InputError(
                    f"Too few images in {data.path}",
                    f"Task {number} has none to evaluate on: {_names(task)}. {remedy}.",
                )


def arrange(counts: ImageCounts, data: Data) -> Curriculum:
    """The caller has checked `data.tasks` and `data.class_order` against the classes."""
    names = [counts.class_names[label] for label in class_order(data, counts.class_names)]
    places: list[list[Source]]
    if data.scenario == "domains":
        places = [[(name, domain) for name in names] for domain in _domains(counts, data)]
    else:
        ranges = task_ranges(task_sizes(data.tasks, len(names)))
        places = [[(names[label], None) for label in labels] for labels in ranges]
    tasks = [
        [_cell(*place, counts, data) for place in task if counts.by_place.get((*place, "train"))]
        for task in places
    ]
    met = dict.fromkeys(cell.class_name for task in tasks for cell in task)
    curriculum = Curriculum(list(met), tasks, _whole(tasks), data.split_seed)
    curriculum.warnings += _gaps(curriculum, counts, data)
    curriculum.warnings += _imbalance(curriculum)
    curriculum.notes += _sources(counts, data)
    # After the warnings, which are about what the user did not choose.
    curriculum.portions = apply_protocols(curriculum.portions, data, counts.class_names)
    return curriculum


def _whole(tasks: list[list[Cell]]) -> Portions:
    return [{cell.source: cell.sizes.train for cell in task} for task in tasks]


def _domains(counts: ImageCounts, data: Data) -> list[str]:
    domains = natsorted(sorted({d for _, d, split in counts.by_place if d and split == "train"}))
    if isinstance(data.domain_order, list) and (faults := order_faults(data.domain_order, domains)):
        problem = Problem("data.domain_order", f"must list each domain once; {faults}")
        raise PresetError(f"for {data.path}", [problem])
    return [domains[n] for n in in_order(data.domain_order, data.class_order_seed, domains)]


def evaluated_split(split_names: Mapping[Split, str], data: Data) -> Split:
    wanted: Split = "validation" if data.validation_share else "test"
    return wanted if wanted in split_names else "train"


def _cell(name: str, domain: str | None, counts: ImageCounts, data: Data) -> Cell:
    train, validation, test = (
        counts.by_place.get((name, domain, split), 0) for split in ("train", "validation", "test")
    )
    evaluated = evaluated_split(counts.split_names, data)
    sizes = split_class(
        data, train, test or None, validation if evaluated == "validation" else None
    )
    return Cell(name, domain, sizes, "train" if evaluated == "test" and not test else evaluated)


def _names(cells: Sequence[Cell]) -> str:
    return some(cell.class_name + f" in {cell.domain}" * bool(cell.domain) for cell in cells)


def _gaps(curriculum: Curriculum, counts: ImageCounts, data: Data) -> Iterator[str]:
    cells, evaluated = curriculum.cells, evaluated_split(counts.split_names, data)
    untested = [c for c in cells if c.evaluated == "train" and c.sizes.evaluation]
    if evaluated == "test" and untested:
        yield (
            f"{counts.split_names['test']} lacks {counted(len(untested), 'class')}, so "
            f"{data.test_share:.0%} of the training images serve for: {_names(untested)}."
        )
    if unseen := [cell for cell in cells if not cell.sizes.evaluation]:
        count = counted(len(unseen), "class")
        yield f"There is nothing to evaluate for {count}, which no figure covers: {_names(unseen)}."
    taught = {(cell.class_name, cell.domain) for cell in cells}
    strays = [p for p in counts.by_place if p[2] == evaluated and p[:2] not in taught]
    if strays:
        count = counted(sum(counts.by_place[place] for place in strays), "image")
        names = some(name + f" in {domain}" * bool(domain) for name, domain, _ in strays)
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
        yield f"The data has no test set, so {data.test_share:.0%} of each class serves."
    if "validation" in names and data.validation_share:
        yield f"Tuning is on {names['validation']}, and no training image is held out for it."
    elif "validation" in names:
        yield f"{names['validation']} serves only for tuning, with data.validation_share above 0."
