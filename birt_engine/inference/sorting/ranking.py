"""The order in which photos are worth labelling, and the groups that may be new classes.

First come the photos that may be of a new class: those much nearer to other new photos than to any
known one. After them, a label teaches most where the model is torn between two classes, and has
seen nothing alike. So a photo's worth is its doubt times its distance from the nearest labelled
photo. Each photo that is picked then counts as labelled, so a burst is asked about only once.
"""

import math

import torch
from torch import Tensor

from birt_engine.runs.promise import DOUBTFUL_BELOW
from birt_engine.training.learner.novelty import nearest_rows

_NEIGHBOURS = 4
_APART_FROM = 0.68  # of a photo's distances to known and to new photos, the share of the first
_MOST_APART = 100  # and a twentieth of the folder, or a few kinds would crowd out the rest
_PICKED_ONE_BY_ONE = 1000  # the rest are sorted at once, as a lesson will rank them again
_SMALLEST_GROUP = 3
_NEARER = 0.7  # a member is at most this far from the first, against its distance to a known photo
_MOST_GROUPS_TRIED = 2000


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


def group_numbers(
    probabilities: Tensor, features: Tensor, familiarity: Tensor, unknown: Tensor
) -> dict[int, int]:
    """By row, for the photos that look like each other and like no class.

    Each unsure photo gathers the others that are clearly nearer to it than to any known photo.
    They are a group if most of them are unknown, or the model gives them no class as a whole.
    """
    distance, groups = 1 - familiarity, dict[int, int]()
    is_free = torch.ones(len(features), dtype=torch.bool)
    is_unsure = unknown | (probabilities.amax(dim=1) < DOUBTFUL_BELOW)
    order = distance.argsort(descending=True, stable=True)
    for first in order[is_unsure[order]][:_MOST_GROUPS_TRIED].tolist():
        if not is_free[first]:
            continue
        is_near = 1 - features @ features[first] < _NEARER * distance.minimum(distance[first])
        members = (is_near & is_free).nonzero().flatten()
        if len(members) >= _SMALLEST_GROUP and (
            unknown[members].float().mean() > 0.5 or probabilities[members].mean(dim=0).max() < 0.5
        ):
            groups |= dict.fromkeys(members.tolist(), first)
            is_free[members] = False
    return groups
