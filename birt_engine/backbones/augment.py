"""The replication's augmentation for a whole batch: flip, random resized crop, and normalising.

Each image's crop and flip are a few numbers drawn on the host. On the device they become two
interpolation matrices, so the batch is augmented by two matrix products.
"""

import math

import numpy as np
import torch
from torch import Tensor

from birt_engine.config.schema.common import CommonSettings

_CROP_ATTEMPTS = 10  # as in torchvision, which then takes the whole image


def normalise(pixels: Tensor) -> Tensor:
    """From 0..255 to -1..1: mean 0.5 and standard deviation 0.5 on every channel."""
    return pixels.float() / 127.5 - 1


def draw_views(preset: CommonSettings, count: int, rng: np.random.Generator) -> Tensor:
    """(count, 2, 3): for rows and for columns, a crop's start, its length, and 1 to flip."""
    side, settings = preset.data.image_size, preset.augment
    areas = side**2 * rng.uniform(settings.crop_scale, 1, (count, _CROP_ATTEMPTS, 1))
    log_ratios = math.log(settings.crop_ratio) * rng.uniform(-1, 1, (count, _CROP_ATTEMPTS, 1))
    attempts = np.sqrt(areas * np.exp(log_ratios * [-1, 1])).round()  # heights and widths
    attempts = np.concatenate([attempts, np.full((count, 1, 2), side)], axis=1)
    fitting = ((attempts >= 1) & (attempts <= side)).all(axis=2)
    lengths = attempts[np.arange(count), fitting.argmax(axis=1)]
    starts = np.floor(rng.random((count, 2)) * (side - lengths + 1))
    flips = rng.random((count, 1)) < [0, preset.flip_probability]
    return torch.from_numpy(np.stack([starts, lengths, flips], axis=2).astype(np.float32))


def apply_views(images: Tensor, views: Tensor) -> Tensor:
    """Normalised images, (count, channels, side, side), cropped and flipped."""
    side = images.shape[-1]
    positions = torch.arange(side, device=images.device, dtype=torch.float32)
    starts, lengths, flips = views[..., None].unbind(2)  # each (count, 2, 1)
    outputs = positions + flips * (side - 1 - 2 * positions)
    inside = ((outputs + 0.5) * lengths / side - 0.5).clamp(min=0).minimum(lengths - 1)
    # Bilinear weights, (count, 2, output pixel, input pixel).
    weights = (1 - ((starts + inside)[..., None] - positions).abs()).clamp(min=0)
    with torch.autocast(images.device.type, enabled=False):
        return weights[:, :1] @ images @ weights[:, 1:].mT
