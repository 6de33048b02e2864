"""Choosing how much a second encoder's answer counts, from answers out of fold.

SigLIP 2 is far better on everyday things, and a trained DINOv2 on fine defects, so no fixed blend
suits both. A few photos say little, so the share is a posterior mean and not the best one.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from birt_engine.backbones.second_encoder import USUAL_SHARE
from birt_engine.models.folds import FOLDS

_ENOUGH_PHOTOS = 300
_SHARES = torch.linspace(0, 1, 21)
_LOG_PRIOR = 2 * _SHARES.clamp(min=0.02).log()  # Beta(3, 1), whose mean is the usual share
_TEMPERATURES = 2 ** torch.linspace(-2, 2, 17)


def folds_for_share(photos: int) -> int:
    """Each takes a fit, so no more are used than the choice needs."""
    return min(math.ceil(FOLDS * _ENOUGH_PHOTOS / photos), FOLDS)


def blended(logits: Tensor, labels: Tensor, folds: Tensor, photos: int) -> tuple[Tensor, float]:
    """From (rows, 2, classes) to blended logits, and the share for a fit to all `photos`.

    A fold is blended with a share that the other folds chose, so its accuracy stays honest.
    """
    if not len(numbers := folds.unique()):
        return logits[:, 0], USUAL_SHARE
    losses = torch.stack([_losses(logits[folds == n], labels[folds == n], photos) for n in numbers])
    share = _posterior_share(losses[: folds_for_share(photos)].sum(dim=0))
    shares = torch.full((len(folds), 1), share)
    for number, own in zip(numbers, losses, strict=True) if len(numbers) > 1 else []:
        shares[folds == number] = _posterior_share(losses.sum(dim=0) - own)
    return logits[:, 0].lerp(logits[:, 1], shares), share


def _losses(logits: Tensor, labels: Tensor, photos: int) -> Tensor:
    """Summed over the rows: (shares, temperatures). Labels are smoothed by Laplace's rule."""
    table = [
        F.cross_entropy(mixed / t, labels, reduction="sum", label_smoothing=1 / (photos + 2))
        for mixed in (logits[:, 0].lerp(logits[:, 1], share) for share in _SHARES)
        for t in _TEMPERATURES
    ]
    return torch.stack(table).view(len(_SHARES), -1)


def _posterior_share(losses: Tensor) -> float:
    return round(float((_LOG_PRIOR - losses.amin(dim=1)).softmax(dim=0) @ _SHARES), 2)
