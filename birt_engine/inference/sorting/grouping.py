"""Finding photos that look like each other and like no class, which may be a new class."""

import torch
from torch import Tensor

from birt_engine.inference.sorting.sorted_photo import SURE_FROM

_FEWEST = 3
_NEARER = 0.7  # a member is at most this far from the first, against its distance to a known photo
_MOST_TRIED = 2000


def group_numbers(
    probabilities: Tensor, features: Tensor, familiarity: Tensor, unknown: Tensor
) -> dict[int, int]:
    """By row, for those that are in a group. `features` have unit length.

    Each doubtful photo gathers the others that are clearly nearer to it than to any known photo.
    They are a group if most of them are unknown, or the model gives them no class as a whole.
    """
    distance, groups = 1 - familiarity, dict[int, int]()
    is_free = torch.ones(len(features), dtype=torch.bool)
    is_doubtful = unknown | (probabilities.amax(dim=1) < SURE_FROM)
    order = distance.argsort(descending=True, stable=True)
    for first in order[is_doubtful[order]][:_MOST_TRIED].tolist():
        if not is_free[first]:
            continue
        is_near = 1 - features @ features[first] < _NEARER * distance.minimum(distance[first])
        members = (is_near & is_free).nonzero().flatten()
        if len(members) >= _FEWEST and _is_like_no_class(probabilities[members], unknown[members]):
            groups |= dict.fromkeys(members.tolist(), first)
            is_free[members] = False
    return groups


def _is_like_no_class(probabilities: Tensor, unknown: Tensor) -> bool:
    return bool(unknown.float().mean() > 0.5 or probabilities.mean(dim=0).max() < 0.5)
