"""Which images are trained on, and which are held out. The run's seed has no say.

Each class's images are shuffled, and the first of them are held out. A group is held out whole or
not at all, so a class gives up as near to its share as its groups allow.
"""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import filterfalse
from typing import NamedTuple

from birt_engine.config.presets.tasks import ClassSplit
from birt_engine.config.schema.data import Data
from birt_engine.data.layouts.table import Row, Survey
from birt_engine.data.tasks.curriculum import Curriculum, ImageCounts, Place, task_class
from birt_engine.data.tasks.protocols import ClassKey

Arrange = Callable[[ImageCounts], Curriculum]  # it raises if the settings do not suit the classes
_Places = dict[ClassKey, list[int]]


class HoldOut(NamedTuple):
    counts: ImageCounts  # with the sizes that came of it
    train: _Places  # among each class's images of the training split
    evaluation: _Places  # among those of the split that it is evaluated on


def split_rows(
    survey: Survey, data: Data, arrange: Arrange
) -> tuple[Curriculum, list[Row], list[Row]]:
    """With the rows to train on and those to evaluate on, in the order of its entries."""
    members: dict[Place, list[Row]] = defaultdict(list)
    for row in survey.rows:
        members[row.class_name, row.domain, row.split].append(row)
    held = hold_out(ImageCounts.of_survey(survey), data, survey.rows)
    curriculum, train, evaluation = arrange(held.counts), [], []
    for entry in curriculum.entries:
        trained, evaluated = members[(*entry.key, "train")], members[(*entry.key, entry.evaluated)]
        train += [trained[place] for place in held.train[entry.key]]
        evaluation += [evaluated[place] for place in held.evaluation[entry.key]]
    return curriculum, train, evaluation


def hold_out(counts: ImageCounts, data: Data, rows: Sequence[Row] = ()) -> HoldOut:
    """`rows` are the survey's, if the images are files."""
    members: dict[ClassKey, list[Row]] = defaultdict(list)
    for row in rows:
        if row.split == "train":
            members[row.class_name, row.domain].append(row)
    keys = [(name, domain) for name, domain, split in counts.by_place if split == "train"]
    planned = {key: task_class(*key, counts, data) for key in keys}
    rest = {key: _shuffled(key, counts, data, members[key]) for key in keys}
    test = _take(rest, {key: c.sizes.held_for_test for key, c in planned.items()}, members)
    tuning = _take(rest, {key: c.sizes.held_for_validation for key, c in planned.items()}, members)
    train, evaluation, sizes = {}, {}, {}
    for key, own in planned.items():
        held = (tuning if data.validation_share else test)[key]
        evaluated = held if own.evaluated == "train" else range(own.sizes.evaluation)
        train[key] = sorted(rest[key][: data.train_per_class])
        evaluation[key] = sorted(evaluated[: data.test_per_class])
        sizes[key] = ClassSplit(*(len(each[key]) for each in (test, tuning, train, evaluation)))
    return HoldOut(counts._replace(sizes=sizes), train, evaluation)


def _shuffled(key: ClassKey, counts: ImageCounts, data: Data, rows: Sequence[Row]) -> list[int]:
    (name, domain), count, seed = key, counts.by_place[(*key, "train")], data.split_seed
    if data.hold_out == "position" or (not data.hold_out and data.dataset != "folder"):
        from numpy.random import default_rng  # slow to import

        entropy = [seed, sorted(counts.class_names).index(name), *(domain or "").encode()]
        return list(default_rng(entropy).permutation(count).tolist())
    files = [os.path.basename(row.file) for row in rows] or map(str, range(count))
    ranks = [hashlib.sha256(ascii((seed, name, file)).encode()).digest() for file in files]
    return sorted(range(count), key=ranks.__getitem__)


def _take(
    rest: _Places, wanted: Mapping[ClassKey, int], members: Mapping[ClassKey, Sequence[Row]]
) -> _Places:
    """Moves about the wanted number of each class's places out of `rest`, and never the last."""
    if not any(row.group for rows in members.values() for row in rows):
        held = {key: places[: wanted[key]] for key, places in rest.items()}
        rest.update({key: places[wanted[key] :] for key, places in rest.items()})
        return held
    groups: dict[object, list[tuple[ClassKey, int]]] = defaultdict(list)
    ranked = ((rank, key, place) for key in rest for rank, place in enumerate(rest[key]))
    for _, key, place in sorted(ranked, key=lambda each: each[0]):
        groups[members[key][place].group or (key, place)].append((key, place))
    held = {key: [] for key in rest}

    def cost(key: ClassKey, more: int) -> float:
        """How far from its share a class would be. To have none at all is the worst."""
        count = len(held[key]) + more
        return abs(count - wanted[key]) + (len(rest[key]) if wanted[key] and not count else 0)

    # First come the groups that fit, and then, smallest first, those that bring the counts nearer.
    for may_pass in (False, True):
        for name in sorted(groups, key=lambda name: len(groups[name]) if may_pass else 0):
            sizes = Counter(key for key, _ in groups[name])
            room = {
                k: min(len(rest[k]) - 1, len(rest[k]) if may_pass else wanted[k]) for k in sizes
            }
            fits = all(wanted[k] and len(held[k]) + n <= room[k] for k, n in sizes.items())
            if fits and sum(cost(key, n) - cost(key, 0) for key, n in sizes.items()) < 0:
                for key, place in groups.pop(name):
                    held[key].append(place)
    for key, places in held.items():
        rest[key] = list(filterfalse(set(places).__contains__, rest[key]))
    return held
