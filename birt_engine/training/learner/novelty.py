"""How like a model's stored photos an image is.

It is the cosine to the nearest stored row, in the features of the untrained f. Training pulls every
image toward some class, so the trained features tell new kinds from known ones less well.
"""

import copy
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from birt_engine.backbones.classifier import Classifier

_ROWS_AT_ONCE = 1024


class NearestRow(nn.Module):
    rows: Tensor

    def __init__(self, untrained: Classifier, features: Mapping[bytes, Tensor]) -> None:
        """`features` are of the memory's rows, by their images' digests."""
        super().__init__()
        self.untrained, self.digests = untrained, list(features)
        rows = torch.stack(list(features.values())).float()
        self.register_buffer("rows", rows.to(untrained.head.weight.device), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        """From the untrained f's unit features to their familiarity."""
        return (features @ self.rows.T).amax(dim=1)


def nearest_rows(features: Tensor, rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The cosines and the places of each image's nearest rows, the nearest first."""
    parts = [(some @ rows.T).topk(min(count, len(rows))) for some in features.split(_ROWS_AT_ONCE)]
    return torch.cat([part.values for part in parts]), torch.cat([part.indices for part in parts])


def unit_features(classifier: Classifier, tokens: Tensor) -> Tensor:
    return F.normalize(classifier.features(tokens).float())


def headless_state(classifier: Classifier) -> dict[str, Tensor]:
    return {k: weight for k, weight in classifier.state_dict().items() if not k.startswith("head.")}


def with_weights(like: Classifier, headless: Mapping[str, Tensor]) -> Classifier:
    """A copy with these blocks, and a head of one class at zero."""
    classifier = copy.deepcopy(like)
    classifier.head.regroup([[]])
    classifier.load_state_dict({**classifier.state_dict(), **headless})
    return classifier
