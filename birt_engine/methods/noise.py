"""BiRT's four noises. Each is drawn apart from its use, so a step is a pure function of draws."""

import numpy as np
import torch
from torch import Tensor

from birt_engine.preset.schema import LabelNoise, RepresentationNoise, SupervisionNoise


def noisy_labels(
    labels: Tensor, classes_seen: int, settings: LabelNoise, rng: np.random.Generator
) -> Tensor:
    """A copy in which some rows have a random class, which may be the one they had."""
    count = max(1, int(settings.percent * len(labels) / 100)) if settings.percent else 0
    rows = torch.from_numpy(rng.permutation(len(labels))[:count])
    return labels.index_put((rows,), torch.from_numpy(rng.integers(classes_seen, size=count)))


def draw_mixing(
    rows: int, settings: RepresentationNoise, rng: np.random.Generator
) -> dict[str, Tensor]:
    """Each row's partner j, and its own share λ."""
    shares = rng.beta(settings.concentration, settings.concentration, rows)
    return {
        "partners": torch.from_numpy(rng.permutation(rows)),
        "shares": torch.from_numpy(shares).float(),
    }


def mix(rows: Tensor, partners: Tensor, shares: Tensor) -> Tensor:
    """Eqs. 3 and 4, for representations and for one-hot labels: λ r_i + (1 − λ) r_j."""
    return torch.lerp(rows[partners], rows, shares.view(-1, *[1] * (rows.ndim - 1)))


def draw_attention_noise(shape: tuple[int, ...], std: float, generator: torch.Generator) -> Tensor:
    """ε of Eq. 5. It has millions of numbers, so it is made on the generator's device."""
    return torch.empty(shape, device=generator.device).normal_(0, std, generator=generator)


def draw_supervision_noise(
    shape: tuple[int, int], settings: SupervisionNoise, rng: np.random.Generator
) -> Tensor:
    """δ of Eq. 7."""
    return torch.from_numpy(rng.normal(settings.mean, settings.std, shape)).float()
