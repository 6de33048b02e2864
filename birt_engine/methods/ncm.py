"""The nearest class mean on frozen features, or SimpleCIL (Zhou and others, arXiv 2303.07338).

A class's weights are the mean of its images' features, and its score is the cosine to that mean.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from birt_engine.methods import F, Head, Inputs, Losses, Method, torch

if TYPE_CHECKING:
    from torch import Tensor

    from birt_engine.methods import Backbone, CommonSettings, Model

_SCALE = 20  # changes no answer, and keeps the probabilities from being nearly equal


class MeansHead(Head):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__(width, classes, bias=False)
        self.weight.zero_()

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return _SCALE * F.linear(F.normalize(features.float()), F.normalize(self.weight))


class NearestClassMean(Method):
    """NCM: answers with the class whose mean is nearest by cosine, on a frozen model's features."""

    title = "NCM"
    checked_against = "a published figure, and its authors' code"
    takes_gradients = False
    kept_per_class = ("sums",)

    @classmethod
    def imposed_model(cls, model: Model) -> dict[str, Any]:
        return {} if model.pretrained else {"stem": "filters", "blocks": 0, "encoder_blocks": 0}

    @classmethod
    def build_modules(cls, preset: CommonSettings, backbone: Backbone) -> None:
        classes, width = backbone.classifier.head.weight.shape
        backbone.classifier.head = MeansHead(width, classes)

    def before_training(self) -> None:
        self.kept.setdefault("sums", torch.zeros_like(self.backbone.classifier.head.weight))

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        """Nothing minimises this: it is how the head of the last task does on the new rows."""
        classifier, sums = self.backbone.classifier, self.kept["sums"]
        features = classifier.features(self.backbone.encode(images)).float()
        with torch.autocast(self.device.type, enabled=False):
            sums.addmm_(F.one_hot(labels, len(sums)).float().T, features)
        return {"current": F.cross_entropy(self.seen(classifier.head(features)), labels)}

    def after_training(self) -> None:
        self.backbone.classifier.head.weight.copy_(F.normalize(self.kept["sums"]))
