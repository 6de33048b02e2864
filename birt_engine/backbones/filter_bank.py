"""The filter stem's g, which takes no gradient and is made of the first task's own patches.

As in Coates, Lee and Ng (2011), each patch of an image is normalised and whitened, and compared
with typical patches. Both signs of each response, less a threshold, are averaged over a grid of
regions, and their square roots are a region's token. Each filter has its mirror image beside it,
so tokens flip exactly as images do.
"""

import math
from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from birt_engine.config.schema.common import CommonSettings

_CONTRAST_FLOOR = 0.01  # added to a patch's variance, so that flat patches stay flat
_WHITENING_FLOOR = 0.1  # added to each eigenvalue, so that noise is not amplified
_THRESHOLD = 0.5  # in standard deviations of the responses
_REGION_SPREAD = 0.4  # the standard deviation of a region's Gaussian window, in regions
_COMPONENT_POWER = -0.2  # of its variance, by which a component is scaled; -0.5 would whiten
_COLOUR_SIZE = 2
_COLOUR_GAIN = 4  # lifts the differences between colours above the whitening's floor
_CACHED_RESPONSES = 400_000  # floats, so that they stay near a core's L2 cache
_TINY = 1e-6


def _principal_axes(centred: Tensor) -> tuple[Tensor, Tensor]:
    """The variances, and their axes.

    On the host: before torch 2.14, MPS gets a product over this many rows wrong by 10 to 30%.
    """
    rows = centred.cpu()
    variances, axes = torch.linalg.eigh(rows.T @ rows / len(rows))
    return variances.to(centred.device), axes.to(centred.device)


def _clustered(centres: Tensor, points: Tensor, iterations: int) -> Tensor:
    """Spherical k-means, in which a point and its negative are alike. On the host, as above."""
    moved, points = centres.cpu(), points.cpu()
    for _ in range(iterations):
        products = points @ moved.T
        nearest = products.abs().argmax(dim=1)
        pulls = points * products.gather(1, nearest[:, None])
        moved = F.normalize(moved.index_add(0, nearest, pulls))
    return moved.to(centres.device)


class FilterBank(nn.Module):
    """Normalised images to (batch, regions, 4 × filters). The second half mirrors the first."""

    weight: Tensor
    bias: Tensor
    windows: Tensor

    def __init__(self, preset: CommonSettings, channels: int, filters: int, size: int) -> None:
        super().__init__()
        self.size, self.iterations = size, preset.model.filter_iterations
        count, side, grid = 2 * filters, preset.data.image_size - size + 1, preset.model.regions
        self.register_buffer("weight", torch.zeros(count, channels * self.size**2))
        self.register_buffer("bias", torch.zeros(count))
        distances = (torch.arange(side) + 0.5) * grid / side - (torch.arange(grid)[:, None] + 0.5)
        along = (-0.5 * (distances / _REGION_SPREAD) ** 2).softmax(dim=1)
        windows = torch.kron(along, along)  # (regions, patches)
        # Weights too small to matter would be denormal, and slow every product down.
        self.register_buffer("windows", F.threshold(windows, 1e-12, 0))

    def patches(self, images: Tensor) -> Tensor:
        """(batch, patches, numbers)."""
        squares = images.permute(0, 2, 3, 1).contiguous().unfold(1, self.size, 1)
        flat = squares.unfold(2, self.size, 1).permute(0, 1, 2, 4, 5, 3).flatten(3).flatten(1, 2)
        return self._scaled(flat)

    def _scaled(self, patches: Tensor) -> Tensor:
        """To mean 0 and at most unit variance."""
        return F.layer_norm(patches, patches.shape[2:], eps=_CONTRAST_FLOOR)

    def fit(self, images: Iterable[Tensor], share: float, rng: np.random.Generator) -> None:
        """From that `share` of the patches of these batches."""
        every = (self.patches(batch).flatten(0, 1) for batch in images)
        patches = torch.cat(
            [p[rng.integers(len(p), size=math.ceil(share * len(p)))] for p in every]
        )
        patches = torch.cat([patches, self._mirrored(patches)])
        mean = patches.mean(dim=0)
        patches = patches - mean
        variances, axes = _principal_axes(patches)
        whitening = axes * (variances + _WHITENING_FLOOR).rsqrt() @ axes.T
        drawn = patches[rng.integers(len(patches), size=len(self.weight) // 2)]
        centres = _clustered(F.normalize(drawn @ whitening), patches @ whitening, self.iterations)
        filters = centres @ whitening  # so images need no whitening
        filters = filters / (patches @ filters.T).std().clamp(min=_TINY)
        self.weight.copy_(torch.cat([filters, self._mirrored(filters)]))
        self.bias.copy_(-self.weight @ mean)

    def _mirrored(self, patches: Tensor) -> Tensor:
        return patches.view(len(patches), self.size, self.size, -1).flip(2).flatten(1)

    def forward(self, images: Tensor) -> Tensor:
        if torch.compiler.is_exporting() or not images.is_cpu:
            return self._pooled(images)
        count = max(1, _CACHED_RESPONSES // (len(self.weight) * self.windows.shape[1]))
        return torch.cat([self._pooled(chunk) for chunk in images.split(count)])

    def _pooled(self, images: Tensor) -> Tensor:
        above = F.linear(self.patches(images), self.weight, self.bias - _THRESHOLD)
        below = -2 * _THRESHOLD - above
        signs = [self.windows @ responses.relu_() for responses in (above, below)]
        return torch.stack(signs, dim=3).flatten(2).sqrt()


class ColourBank(FilterBank):
    """Small filters on patches that keep the brightness and contrast that the others lose."""

    def __init__(self, preset: CommonSettings, channels: int) -> None:
        super().__init__(preset, channels, preset.model.colour_filters, _COLOUR_SIZE)

    def _scaled(self, patches: Tensor) -> Tensor:
        return _COLOUR_GAIN * patches


class _Banks(nn.Module):
    def __init__(self, preset: CommonSettings, channels: int) -> None:
        super().__init__()
        self.bank = FilterBank(preset, channels, preset.model.filters, preset.model.filter_size)
        self.colours = ColourBank(preset, channels) if preset.model.colour_filters else None

    @property
    def banks(self) -> list[FilterBank]:
        return [self.bank, self.colours] if self.colours else [self.bank]

    def responses(self, images: Tensor) -> Tensor:
        """Of all the banks, laid out as one bank's are."""
        halves = [bank(images).unflatten(2, (2, -1)) for bank in self.banks]
        return torch.cat(halves, dim=3).flatten(2)


class AllResponses(_Banks):
    """g before a linear head. A head that is fitted to flipped images too can only use the mean of
    an image's tokens and its mirror image's, so with flips that is all that g gives."""

    def __init__(self, preset: CommonSettings, channels: int) -> None:
        super().__init__(preset, channels)
        self.grid, self.folds = preset.model.regions, preset.flip_probability > 0

    def extra_repr(self) -> str:
        return f"folds={self.folds}"

    def fit(self, images: Iterable[Tensor]) -> None:
        pass

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.responses(images)
        if not self.folds:
            return tokens
        plain, mirrored = torch.unflatten(tokens, 1, (self.grid, self.grid)).chunk(2, dim=3)
        return (plain + mirrored.flip(2)).flatten(1, 2) / 2


class Components(_Banks):
    """g before blocks. A flip keeps each principal component or negates it, as `parity` says."""

    mean: Tensor
    axes: Tensor
    parity: Tensor

    def __init__(self, preset: CommonSettings, channels: int) -> None:
        super().__init__(preset, channels)
        responses, width = 4 * preset.model.all_filters, preset.model.stem_channels
        self.register_buffer("mean", torch.zeros(responses))
        self.register_buffer("axes", torch.zeros(responses, width))
        self.register_buffer("parity", torch.ones(width))

    def fit(self, images: Iterable[Tensor]) -> None:
        responses = torch.cat([self.responses(batch) for batch in images])
        plain, mirrored = responses.flatten(0, 1).chunk(2, dim=1)
        mean = (plain + mirrored).mean(dim=0) / 2
        (kept, even), (negated, odd) = (
            _principal_axes(part) for part in (plain + mirrored - 2 * mean, plain - mirrored)
        )
        variances, order = torch.cat([kept, negated]).clamp(min=_TINY).topk(len(self.parity))
        axes = torch.cat([torch.cat([even, even]), torch.cat([odd, -odd])], dim=1)
        scales = variances**_COMPONENT_POWER
        self.mean.copy_(mean.repeat(2))
        self.axes.copy_(axes[:, order] * scales / (variances * scales**2).mean().sqrt())
        self.parity.copy_(torch.where(order < len(kept), 1, -1))

    def forward(self, images: Tensor) -> Tensor:
        return (self.responses(images) - self.mean) @ self.axes
