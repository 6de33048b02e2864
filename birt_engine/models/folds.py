"""Cutting images into folds, with each group, and each burst of like photos, kept in one."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from birt_engine.data.layouts.groups import components

Groups = Sequence[str | None] | None  # as the images are recorded; None is in no group
FOLDS = 5
NO_FOLD = -1
# A distance is 1 - the cosine of two photos' untrained features. Near-duplicates are close, and
# much closer than is usual in their class, since in some classes all photos look alike.
_MOST_DISTANCE = 0.15
_MOST_SHARE_OF_USUAL = 0.4
_NEIGHBOURS = 10
_RIDGE_PENALTY = 1.0
_ROWS_AT_ONCE = 1024


def folds_of(features: Tensor, labels: Tensor, groups: Groups = None) -> Tensor:
    return folds_of_groups(group_numbers(features, labels, groups), labels)


def folds_of_groups(numbers: Tensor, labels: Tensor) -> Tensor:
    """Each image's fold. A class's only group has none, and is always trained on."""
    members, classes = defaultdict(list), labels.tolist()
    for row, number in enumerate(numbers.tolist()):
        members[number].append(row)
    folds, sizes = torch.full_like(labels, NO_FOLD), [0] * FOLDS
    totals, own = Counter(classes), {label: [0] * FOLDS for label in set(classes)}
    for rows in sorted(members.values(), key=lambda rows: (classes[rows[0]], -len(rows))):
        counts = Counter(classes[row] for row in rows).items()
        # No fold may take the whole of a class.
        if free := [f for f in range(FOLDS) if all(own[c][f] + n < totals[c] for c, n in counts)]:
            fold = min(free, key=lambda f: (sum(own[c][f] * n for c, n in counts), sizes[f]))
            folds[rows] = fold
            sizes[fold] += len(rows)
            for label, count in counts:
                own[label][fold] += count
    return folds


def group_numbers(features: Tensor, labels: Tensor, groups: Groups = None) -> Tensor:
    """For each image, a number that it shares with its recorded group and with its burst."""
    first: dict[str, int] = {}
    links = [(first.setdefault(name, row), row) for row, name in enumerate(groups or []) if name]
    # One image stands for a group. With all its pairs to choose from, groups would join by chance.
    leaders: dict[int, dict[int, int]] = defaultdict(dict)
    for row, (label, number) in enumerate(
        zip(labels.tolist(), components(len(labels), links), strict=True)
    ):
        leaders[label].setdefault(number, row)
    for rows in ([*own.values()] for own in leaders.values() if len(own) > 1):
        for first_place, *others in near_duplicate_groups(features[rows].float()):
            links += [(rows[first_place], rows[place]) for place in others]
    return torch.tensor(components(len(labels), links), dtype=torch.int64)


def probe(features: Tensor, labels: Tensor, folds: Tensor) -> Tensor:
    """Each photo's class by a ridge regression on the other folds, in which classes weigh alike."""
    centred, answers = features - features.mean(dim=0), labels.clone()
    kernel = (centred @ centred.T).double()
    kernel /= kernel.diagonal().mean().clamp(min=1e-12)
    targets = F.one_hot(labels).double()
    for fold in range(FOLDS):
        held, fitted = folds == fold, folds != fold
        sizes = labels[fitted].bincount()[labels[fitted]].double()
        penalty = torch.diag(_RIDGE_PENALTY * sizes / sizes.mean())
        weights = torch.linalg.solve(kernel[fitted][:, fitted] + penalty, targets[fitted])
        answers[held] = (kernel[held][:, fitted] @ weights).argmax(dim=1)
    return answers


def familiarity_across_folds(features: Tensor, folds: Tensor) -> Tensor:
    """Each image's cosine to the nearest one that is not in its fold."""
    nearest = []
    for rows in torch.arange(len(folds)).split(_ROWS_AT_ONCE):
        cosines = (features[rows] @ features.T).masked_fill(folds[rows, None] == folds, -1)
        nearest.append(cosines.amax(dim=1))
    return torch.cat(nearest)


def near_duplicate_groups(features: Tensor) -> list[list[int]]:
    """Of one class. The closest pairs join first, and no group grows past a third of the class."""
    groups = [[row] for row in range(len(features))]
    for _, row, other in sorted(_close_pairs(features)):
        ours, theirs = groups[row], groups[other]
        if ours is not theirs and len(ours) + len(theirs) <= math.ceil(len(features) / 3):
            ours += theirs
            for member in theirs:
                groups[member] = ours
    return list({id(group): group for group in groups}.values())


def _close_pairs(features: Tensor) -> Iterator[tuple[float, int, int]]:
    """The distance and the two rows of each pair of near-duplicates."""
    sample = features[:: math.ceil(len(features) / _ROWS_AT_ONCE)]
    usual = float(torch.pdist(sample).median()) ** 2 / 2  # 1 - cosine, for unit vectors
    limit = min(_MOST_DISTANCE, _MOST_SHARE_OF_USUAL * usual)
    for start in range(0, len(features), _ROWS_AT_ONCE):
        distances = 1 - features[start : start + _ROWS_AT_ONCE] @ features.T
        nearest, others = distances.topk(min(_NEIGHBOURS + 1, len(features)), largest=False)
        close = nearest <= limit
        rows = start + close.nonzero()[:, 0]
        yield from zip(nearest[close].tolist(), rows.tolist(), others[close].tolist(), strict=True)
