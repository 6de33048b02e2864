"""Flipping and shifting stored representations, which the convolutional stem makes possible."""

import numpy as np
import torch
from torch import Tensor

from birt_engine.models.convolutional import swap_pairs
from birt_engine.preset.schema import Preset


def draw_token_views(preset: Preset, rows: int, rng: np.random.Generator) -> dict[str, Tensor]:
    """For each row, the stored token for each cell of the grid, and whether it is flipped."""
    side = preset.data.image_size // preset.model.patch_size
    shifted = rng.random((rows, 1)) < preset.augment.replay_shift
    flipped = rng.random((rows, 1)) < preset.augment.replay_flip
    down, across = (np.arange(side) + shifted * rng.integers(-1, 2, (2, rows, 1))).clip(0, side - 1)
    across = np.where(flipped, side - 1 - across, across)
    cells = (down[:, :, None] * side + across[:, None, :]).reshape(rows, -1)
    return {"cells": torch.from_numpy(cells), "flipped": torch.from_numpy(flipped)}


def view_tokens(stored: Tensor, rows: Tensor, cells: Tensor, flipped: Tensor) -> Tensor:
    tokens = stored[rows[:, None], cells]
    return torch.where(flipped[:, :, None], swap_pairs(tokens, 2), tokens)
