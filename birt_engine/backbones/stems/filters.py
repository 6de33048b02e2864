"""The filter stem: a g that takes no gradient, and is made of the first task's own patches.

As in Coates, Lee and Ng (2011), each patch of an image is normalised and whitened, and compared
with typical patches. Both signs of each response, less a threshold, are averaged over a grid of
regions, and their square roots are a region's token. Each filter has its mirror image beside it,
so tokens flip exactly as images do.

With blocks in f, a token is cut down to its principal components. With none, f is a linear head on
all of the tokens.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from birt_engine.backbones.lazy import Backbone, Classifier, Head, Module
from birt_engine.backbones.stems import Conflict, Stem
from birt_engine.common.lazy import F, torch

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping

    import numpy as np
    from torch import Tensor

    from birt_engine.config.schema.common import CommonSettings
    from birt_engine.config.schema.model import Model

_CONTRAST_FLOOR = 0.01  # added to a patch's variance, so that flat patches stay flat
_WHITENING_FLOOR = 0.1  # added to each eigenvalue, so that noise is not amplified
_THRESHOLD = 0.5  # in standard deviations of the responses
_REGION_SPREAD = 0.4  # the standard deviation of a region's Gaussian window, in regions
_COMPONENT_POWER = -0.2  # of its variance, by which a component is scaled; -0.5 would whiten
_COLOUR_SIZE = 2
_COLOUR_GAIN = 4  # lifts the differences between colours above the whitening's floor
_CPU_RESPONSES = 400_000  # floats in a chunk, so that they stay near a core's L2 cache
_DEVICE_RESPONSES = 16_000_000  # enough to keep a GPU busy
_SEEN_PATCHES = 1_500_000  # about 2,000 CIFAR images
_SAMPLED_PATCHES = 50_000
_TINY = 1e-6


class FilterStem(Stem):
    is_frozen = True
    keys = (
        "model.filter*",
        "model.colour_filters",
        "model.flip_averaging",
        "model.regions",
        "model.stem_channels",
        "augment.replay_flip",
    )

    def build(self, channels: int, classes: int) -> Backbone:
        from birt_engine.backbones.blocks import new_classifier

        preset, model, nn = self.preset, self.model, torch.nn
        if not model.blocks:
            as_one_token = nn.Sequential(nn.Flatten(), nn.Unflatten(1, (1, -1)))
            head = Head(self.feature_width, classes)
            linear = Classifier(as_one_token, [], nn.Identity(), head, (0, 1, 1))
            return FilterBackbone(preset, AllResponses(preset, channels), linear)
        classifier = new_classifier(model, NeighbourMerger(model), self.tokens, classes)
        if model.flip_averaging:
            classifier = FlipAveraging(classifier, model)
        return FilterBackbone(preset, Components(preset, channels), classifier)

    @property
    def row_shape(self) -> tuple[int, int]:
        responses = self.model.all_filters * (2 if self.preset.flip_probability else 4)
        return self.model.regions**2, self.model.stem_channels if self.model.blocks else responses

    @property
    def tokens(self) -> int:
        return 1 + (self.model.regions - 1) ** 2

    @property
    def feature_width(self) -> int:
        return self.model.width if self.model.blocks else math.prod(self.row_shape)

    @property
    def encoding_floats(self) -> int:
        """The sampled patches' responses while it is fitted, or else a chunk's three tensors."""
        return max(2 * _SAMPLED_PATCHES * self.model.filters, 3 * _DEVICE_RESPONSES)

    def stem_parameters(self, channels: int) -> int:
        return (4 * self.model.stem_channels + self.tokens) * self.model.width

    def parameters(self, channels: int, classes: int) -> int:
        if self.model.blocks:
            return super().parameters(channels, classes)
        return (self.feature_width + 1) * classes

    def conflicts(self) -> Iterator[Conflict]:
        yield from super().conflicts()
        model = self.model
        if model.filter_size > self.side:
            rule = f"must be at most data.image_size ({self.side}), not {model.filter_size}"
            yield "model.filter_size", "data.image_size", rule
        if model.blocks and model.stem_channels > (responses := 4 * model.all_filters):
            rule = f"must be at most {responses}, 4 for each of model.filters and colour_filters"
            yield "model.stem_channels", "model.filters", rule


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


class FilterBank(Module):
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
        if torch.compiler.is_exporting():
            return self._pooled(images)
        responses = _CPU_RESPONSES if images.is_cpu else _DEVICE_RESPONSES
        count = max(1, responses // (len(self.weight) * self.windows.shape[1]))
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


class _Banks(Module):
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


def _flipped(tokens: Tensor, parity: Tensor) -> Tensor:
    """What g gives for the mirror images."""
    side = math.isqrt(tokens.shape[1])
    grid: Tensor = tokens.unflatten(1, (side, side))
    return grid.flip(2).flatten(1, 2) * parity


class FlipAveraging(Classifier):
    """Outside training, features are the mean of an image's and its mirror image's."""

    parity: Tensor

    def __init__(self, plain: Classifier, settings: Model) -> None:
        super().__init__(
            plain.merger, list(plain.blocks), plain.norm, plain.head, plain.attention_size
        )
        self.register_buffer("parity", torch.ones(settings.stem_channels))

    def features(self, tokens: Tensor, attention_noise: Tensor | None = None) -> Tensor:
        features = super().features(tokens, attention_noise)
        if self.training:
            return features
        return (features + super().features(_flipped(tokens, self.parity), attention_noise)) / 2


class NeighbourMerger(Module):
    """Every 2 × 2 of g's tokens gives one of f's, and their mean is the class token."""

    def __init__(self, settings: Model) -> None:
        super().__init__()
        self.side = settings.regions
        self.linear = torch.nn.Linear(4 * settings.stem_channels, settings.width)
        self.positions = torch.nn.Parameter(torch.zeros((self.side - 1) ** 2, settings.width))

    def forward(self, tokens: Tensor) -> Tensor:
        grid = tokens.unflatten(1, (self.side, self.side))
        pairs = torch.cat([grid[:, :, :-1], grid[:, :, 1:]], dim=3)
        squares = torch.cat([pairs[:, :-1], pairs[:, 1:]], dim=3).flatten(1, 2)
        merged = F.gelu(self.linear(squares)) + self.positions
        return torch.cat([merged.mean(dim=1, keepdim=True), merged], dim=1)


class FilterBackbone(Backbone):
    encoder: AllResponses | Components

    def __init__(self, preset: CommonSettings, encoder: _Banks, classifier: Classifier) -> None:
        super().__init__(preset, encoder, classifier)
        self.freeze_encoder()

    def adapt(self, take: Callable[[Tensor], Tensor], rows: Tensor) -> None:
        rng, encoder = self.generator("filters"), self.encoder
        per_image = encoder.bank.windows.shape[1]
        sample = rows[rng.permutation(len(rows))[: math.ceil(_SEEN_PATCHES / per_image)]]

        def images() -> Iterator[Tensor]:
            for batch in sample.split(math.ceil(_SAMPLED_PATCHES / per_image)):
                yield self.normalise(take(batch).to(self.device))

        for bank in encoder.banks:
            bank.fit(images(), min(1, _SAMPLED_PATCHES / (len(sample) * per_image)), rng)
        encoder.fit(images())
        if isinstance(self.classifier, FlipAveraging) and isinstance(encoder, Components):
            self.classifier.parity.copy_(encoder.parity)

    def view(self, images: Tensor, views: Tensor) -> Tensor:
        """Images that are already encoded can be flipped, but not cropped."""
        if self.is_encoded(images):
            return self.view_tokens(images, {"flipped": views[:, 1, 2:] > 0})
        return super().view(images, views)

    def draw_token_views(self, count: int, rng: np.random.Generator) -> dict[str, Tensor]:
        chance = self.preset.augment.replay_flip
        return {"flipped": torch.from_numpy(rng.random((count, 1)) < chance)} if chance else {}

    def view_tokens(self, tokens: Tensor, views: Mapping[str, Tensor]) -> Tensor:
        tokens = tokens.float()
        if "flipped" not in views or isinstance(self.encoder, AllResponses):
            return tokens
        mirrored = _flipped(tokens, self.encoder.parity)
        return torch.where(views["flipped"][:, :, None], mirrored, tokens)
