"""The order in which photos are worth labelling.

First come the photos that may be of a new class: those much nearer to other new photos than to any
known one. After them, a label teaches most where the model is torn between two classes, and has
seen nothing alike. So a photo's worth is its doubt times its distance from the nearest labelled
photo. Each photo that is picked then counts as labelled, so a burst is asked about only once.
"""

import math

import torch
from torch import Tensor

from birt_engine.training.learner.novelty import nearest_rows

_NEIGHBOURS = 4
_APART_FROM = 0.68  # of a photo's distances to known and to new photos, the share of the first
_MOST_APART = 100  # and a twentieth of the folder, or a few kinds would crowd out the rest
_PICKED_ONE_BY_ONE = 1000  # the rest are sorted at once, as a lesson will rank them again


def rank(probabilities: Tensor, features: Tensor, familiarity: Tensor) -> list[int]:
    """The rows, the most worth labelling first. `features` have unit length."""
    first, second = torch.nn.functional.pad(probabilities, (0, 1)).topk(2).values.T
    doubt, distance = 1 - (first - second), (1 - familiarity).clamp(min=0)
    order = _apart(doubt, distance, features)
    is_picked = torch.zeros(len(features), dtype=torch.bool)
    for place in range(min(len(features), _PICKED_ONE_BY_ONE)):
        if place == len(order):
            order.append(int((doubt * distance).masked_fill(is_picked, -1).argmax()))
        is_picked[order[place]] = True
        distance = distance.minimum(1 - features @ features[order[place]]).clamp(min=0)
    rest = (doubt * distance).argsort(descending=True, stable=True)
    return [*order, *rest[~is_picked[rest]].tolist()]


def _apart(doubt: Tensor, distance: Tensor, features: Tensor) -> list[int]:
    """The rows that may be of a new class, the likeliest first."""
    if len(features) <= _NEIGHBOURS:
        return []
    cosines, neighbours = nearest_rows(features, features, 1 + _NEIGHBOURS)  # its own is the first
    share = distance / (distance + (1 - cosines[:, 1:]).mean(dim=1)).clamp(min=1e-6)
    order = (doubt[neighbours].mean(dim=1) * distance * share**4).argsort(
        descending=True, stable=True
    )
    most = min(_MOST_APART, math.ceil(len(features) / 20))
    rows: list[int] = order[share[order] >= _APART_FROM][:most].tolist()
    return rows
