"""Cutting images into folds, with each burst of near-identical photos kept in one."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

FOLDS = 5
NO_FOLD = -1
# A distance is 1 - the cosine of two photos' untrained features. Near-duplicates are close, and
# much closer than is usual in their class, since in some classes all photos look alike.
_MOST_DISTANCE = 0.15
_MOST_SHARE_OF_USUAL = 0.4
_NEIGHBOURS = 10
_ROWS_AT_ONCE = 1024


def folds_of(features: Tensor, labels: Tensor) -> Tensor:
    """Each image's fold. The only image of its class has none, and is always trained on."""
    folds, sizes = torch.full_like(labels, NO_FOLD), [0] * FOLDS
    for label in labels.unique():
        rows = (labels == label).nonzero().flatten()
        if len(rows) < 2:
            continue
        own = [0] * FOLDS
        for group in sorted(near_duplicate_groups(features[rows].float()), key=len, reverse=True):
            fold = min(range(FOLDS), key=lambda fold: (own[fold], sizes[fold]))
            folds[rows[group]] = fold
            own[fold] += len(group)
            sizes[fold] += len(group)
    return folds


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
