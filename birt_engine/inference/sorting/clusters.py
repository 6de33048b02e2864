"""The clusters of a folder's photos that may be new classes.

The folder's photos and the model's own are clustered together, into one tree. A known class has
photos of both kinds in each of its branches, so a branch that lacks the model's photos stands out.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.cluster.hierarchy import linkage
from scipy.special import bdtr
from torch import Tensor

from birt_engine.runs.promise import DOUBTFUL_BELOW

_MOST_PHOTOS = 2500  # of the folder's, and of the model's, as the tree compares all pairs
_SMALLEST = 3
_WIDEST = 0.85  # distance between a branch's two parts, or two new classes would make one
_CHANCE = 0.01  # of having so few of the model's photos
_MOST_OF_EXPECTED = 0.25  # of the model's photos that a branch of its size would have
_LEAST_COSINE = 0.2  # between the centres of two branches that are joined
_FARTHER = 1.6  # times the distance to their nearest known photos, such branches may lie apart
_NEIGHBOURS = 3


class _Branch(NamedTuple):
    size: int  # in photos of the folder, which the next two are summed over
    unknown: int
    probabilities: NDArray[np.float32] | float
    known: int  # photos of the model

    def is_new(self, known_share: float) -> bool:
        """Photos of another day also stand apart, but the model is sure of their class."""
        if self.size < _SMALLEST:
            return False
        confidence, photos = np.max(self.probabilities) / self.size, self.size + self.known
        if not self.known and (self.unknown > self.size / 2 or confidence < 0.5):
            return True
        is_lacking = self.known <= _MOST_OF_EXPECTED * known_share * photos
        is_unlikely = bdtr(self.known, photos, known_share) < _CHANCE
        return bool(is_lacking and is_unlikely and confidence < DOUBTFUL_BELOW)


def cluster_numbers(
    probabilities: Tensor, features: Tensor, unknown: Tensor, known: Tensor, familiarity: Tensor
) -> dict[int, int]:
    """By row, for the photos that are in one. `known` are the features of the model's photos."""
    rows = familiarity.argsort(stable=True)[:_MOST_PHOTOS].tolist()
    known = known[:: math.ceil(len(known) / _MOST_PHOTOS)]
    both = torch.cat([features[rows], known])
    both = F.normalize(both - both.mean(dim=0))
    tree = linkage(torch.pdist(both).square() / 2, "average")  # by 1 minus the cosine
    pairs = tree[tree[:, 2] < _WIDEST, :2].astype(int).tolist()
    branches = [_Branch(1, int(unknown[row]), probabilities[row].numpy(), 0) for row in rows]
    branches += [_Branch(0, 0, 0.0, 1)] * len(known)
    for left, right in pairs:
        branches.append(_Branch(*map(np.add, branches[left], branches[right])))
    known_share = len(known) / (len(known) + len(features))
    # From the root down, a branch hands its number on, so the largest new branches win.
    numbers: dict[int, int] = {}
    for place, children in reversed(list(enumerate(pairs, len(both)))):
        if place in numbers or branches[place].is_new(known_share):
            numbers |= dict.fromkeys(children, numbers.get(place, place))
    clusters = defaultdict(list)
    for place in numbers.keys() & range(len(rows)):
        clusters[numbers[place]].append(place)
    joined = _joined(list(clusters.values()), both, both[len(rows) :])
    return {rows[place]: number for number, own in enumerate(joined) for place in own}


def _joined(clusters: list[list[int]], features: Tensor, known: Tensor) -> list[list[int]]:
    """A new class may lie in several branches, such as its photos and its drawings."""
    while len(clusters) > 1:
        centres = F.normalize(torch.stack([features[own].mean(dim=0) for own in clusters]))
        nearest_known = known[(centres @ known.T).topk(min(_NEIGHBOURS, len(known))).indices]
        to_known = F.cosine_similarity(centres, nearest_known.mean(dim=1))
        least = (1 - _FARTHER * (1 - to_known.maximum(to_known[:, None]))).clamp(min=_LEAST_COSINE)
        margins, partners = (centres @ centres.T - least).fill_diagonal_(-1).max(dim=1)
        pairs = {a: b for a, b in enumerate(partners.tolist()) if a < b and partners[b] == a}
        if not (pairs := {a: b for a, b in pairs.items() if margins[a] > 0}):
            break
        clusters = [
            own + (clusters[pairs[n]] if n in pairs else [])
            for n, own in enumerate(clusters)
            if n not in pairs.values()
        ]
    return clusters
