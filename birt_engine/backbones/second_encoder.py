"""How a second network's frozen feature travels in a row, and how f uses it.

Its numbers fill a few more channels of the row's tokens. A row thus stays one tensor of tokens,
which codecs, the memory and BiRT's noises treat like any other.

f learns as it would alone. The second feature gets a ridge regression after each fit, and the two
answers are blended. Trained as one, the head would lean on whichever network fits the training
images sooner, and that is often not the one that generalises.
"""

import math
from collections.abc import Iterable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from birt_engine.backbones.classifier import Classifier, Head

USUAL_SHARE = 0.75  # of the regression in the blend, where no cross-validation chooses it
_LARGEST = 4  # times a typical number. Larger ones hardly vary, and would coarsen a codec's steps
_PENALTY = 0.2  # times the features' variance
_REGRESSION_SCALE = 15  # which makes its scores about as large as the cosine head's logits


def with_second_feature(tokens: Tensor, features: Tensor) -> Tensor:
    """From (batch, tokens, width) and (batch, numbers) to slightly wider tokens."""
    count, numbers = tokens.shape[1], features.shape[1]
    features = (F.normalize(features.float()) * math.sqrt(numbers)).clamp(-_LARGEST, _LARGEST)
    channels = F.pad(features, (0, -numbers % count)).unflatten(1, (count, -1))
    return torch.cat([tokens, channels], dim=2)


class _FirstChannels(nn.Module):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens[:, :, : self.count]


class PairedClassifier(Classifier):
    """Its features are f's own and then the second network's, at the same length."""

    def __init__(self, plain: Classifier, own_channels: int, second_width: int) -> None:
        parts = list(plain.blocks), plain.norm, plain.head, plain.attention_size
        super().__init__(_FirstChannels(own_channels), *parts)
        self.own_channels, self.second_width = own_channels, second_width

    def features(self, tokens: Tensor, attention_noise: Tensor | None = None) -> Tensor:
        own = F.normalize(super().features(tokens, attention_noise).float())
        return torch.cat([own, self.second_features(tokens)], dim=1) * math.sqrt(own.shape[1])

    def second_features(self, tokens: Tensor) -> Tensor:
        """Of unit length, or zero for tokens that carry none."""
        numbers = tokens[:, :, self.own_channels :].flatten(1).float()
        return F.normalize(F.pad(numbers, (0, self.second_width - numbers.shape[1])))


class PairedHead(Head):
    """A cosine head on f's own features, blended with a regression on the second network's."""

    starts_at_means = True
    encoders = 2
    share: Tensor  # of the regression, once it has been fitted
    blend: Tensor  # its share at present, which is 0 while f trains

    def __init__(self, own_width: int, second_width: int, classes: int, scale: float) -> None:
        super().__init__(own_width + second_width, classes)
        self.own, self.second, self.scale = slice(own_width), slice(own_width, None), scale
        self.register_buffer("share", torch.tensor(USUAL_SHARE))
        self.register_buffer("blend", torch.tensor(0.0))

    def forward(self, features: Tensor) -> Tensor:
        own, second = self.logits_by_encoder(features)
        return (1 - self.blend) * own + self.blend * second

    def logits_by_encoder(self, features: Tensor) -> tuple[Tensor, Tensor]:
        cosines = F.linear(
            F.normalize(features[:, self.own]), F.normalize(self.weight[:, self.own])
        )
        second = F.normalize(features[:, self.second])
        return self.scale * cosines, F.linear(second, self.weight[:, self.second], self.bias)

    def familiarity(self, features: Tensor) -> Tensor:
        return self.logits_by_encoder(features)[0].amax(dim=1) / self.scale

    def point_at(self, classes: Sequence[int], directions: Tensor) -> None:
        super().point_at(classes, directions / directions[:, self.own].norm(dim=1, keepdim=True))

    @torch.no_grad()
    def take_regression(self, weights: Tensor, biases: Tensor) -> None:
        self.weight[:, self.second] = weights
        self.bias.copy_(biases)
        self.blend.copy_(self.share)


def fit_regression(chunks: Iterable[Tensor], labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """The weights and biases of a ridge regression on features, in which classes weigh alike."""
    features, labels = torch.cat([chunk.cpu() for chunk in chunks]), labels.cpu()
    weights = 1 / labels.bincount()[labels]
    roots = (weights / weights.mean()).sqrt()[:, None]
    targets = _REGRESSION_SCALE * F.one_hot(labels, classes).float()
    mean, mean_target = (weights @ each / weights.sum() for each in (features, targets))
    rows = features.sub_(mean).mul_(roots)
    gram = (rows.T @ rows).double()
    gram.diagonal().add_(_PENALTY * gram.trace().clamp(min=1e-6) / len(rows))
    solved = torch.linalg.solve(gram, (rows.T @ ((targets - mean_target) * roots)).double()).float()
    return solved.T, mean_target - mean @ solved
