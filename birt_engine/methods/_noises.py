"""BiRT's four noises. Each is drawn apart from its use, so a step is a pure function of draws."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from birt_engine.common.lazy import torch
from birt_engine.config.schema.section import AnySpelling, Section, Share

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np
    from torch import Tensor

_EXTRAPOLATED = 5
RowShare = Annotated[
    Share, Field(description="When it fires, the chance that each replayed row gets it.")
]


class LabelNoise(Section):
    """Some replayed rows get a random class."""

    probability: Share = Field(0.005, description="Chance in each step that it fires (α_t).")
    percent: float = Field(
        5.0,
        ge=0,
        le=100,
        description="Percent of the replayed rows, rounded down but at least one "
        "(percentage_change).",
    )
    classes: Annotated[Literal["seen", "current"], AnySpelling] = Field(
        "seen",
        description="The random class is one of all those `seen`, or as in the code of BiRT's "
        "authors, one of the `current` task's.",
    )


class RepresentationNoise(Section):
    """Pairs of replayed rows are mixed, and their labels too (Eqs. 3 and 4)."""

    probability: Share = Field(0.0, description="Chance in each step that it fires (α_m).")
    row_share: RowShare = 1.0
    concentration: float = Field(
        1.0, ge=0.01, le=100, description="Each pair's share λ is drawn from Beta(a, a) (a)."
    )
    one_share: bool = Field(False, description="One λ serves the batch, as in the authors' code.")
    extrapolation: float = Field(
        0.0,
        ge=0,
        le=10,
        description=f"After mixing, a row of each of the batch's {_EXTRAPOLATED} commonest classes "
        "moves away from another by this share of their distance. The authors' code has 0.5.",
    )


class AttentionNoise(Section):
    """Gaussian noise on f_w's attention weights, for the replayed rows (Eq. 5)."""

    enabled: bool = Field(True, description="Off, it never fires, whatever its probability (c).")
    probability: Share = Field(0.005, description="Chance in each step that it fires (α_a).")
    row_share: RowShare = 1.0
    std: float = Field(1.0, ge=0, le=100, description="Standard deviation of the noise (σ).")


class SupervisionNoise(Section):
    """Gaussian noise on f_s's logits for the replayed rows (Eq. 7)."""

    probability: Share = Field(0.005, description="Chance in each step that it fires (α_s).")
    row_share: RowShare = 1.0
    mean: float = Field(0.0, ge=-100, le=100, description="Mean of the noise δ (mean).")
    std: float = Field(1.0, ge=0, le=100, description="Standard deviation of the noise δ (σ).")


class Noise(Section):
    """BiRT's four constructive noises."""

    label: LabelNoise = LabelNoise()
    representation: RepresentationNoise = RepresentationNoise()
    attention: AttentionNoise = AttentionNoise()
    supervision: SupervisionNoise = SupervisionNoise()


def noisy_labels(
    labels: Tensor, classes: Sequence[int], settings: LabelNoise, rng: np.random.Generator
) -> Tensor:
    """A copy in which some rows have a random class, which may be the one they had."""
    count = max(1, int(settings.percent * len(labels) / 100)) if settings.percent else 0
    rows = torch.from_numpy(rng.permutation(len(labels))[:count])
    return labels.index_put((rows,), torch.tensor(classes)[rng.integers(len(classes), size=count)])


def draw_spared_rows(rows: int, share: float, rng: np.random.Generator) -> Tensor:
    """The numbers of the rows that a noise leaves alone."""
    return torch.from_numpy((rng.random(rows) >= share).nonzero()[0])


def draw_mixing(
    rows: int, settings: RepresentationNoise, rng: np.random.Generator
) -> dict[str, Tensor]:
    """Each row's partner j, and its own share λ."""
    shares = rng.beta(settings.concentration, settings.concentration, rows)
    if settings.one_share:
        shares[:] = shares[0]
    return {
        "partners": torch.from_numpy(rng.permutation(rows)),
        "shares": torch.from_numpy(shares).float(),
    }


def classmates(labels: Tensor) -> Tensor:
    """For each row, the row that it is to move away from. For most, that is the row itself."""
    others = torch.arange(len(labels))
    for label in labels.bincount().argsort(descending=True, stable=True)[:_EXTRAPOLATED]:
        rows = (labels == label).nonzero()[:, 0]
        others[rows[:1]] = rows[-1:]
    return others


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
