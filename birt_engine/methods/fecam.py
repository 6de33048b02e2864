"""FeCAM (Goswami and others, 2023, arXiv 2309.14062), as its authors apply it to a pretrained ViT.

Each class has the mean μ and the covariance Σ of its normalised features x. With V1 and V2 the
means of Σ on and off its diagonal, the nearest class by this distance is the answer:

    S = Σ + γ1 V1 I + γ2 V2 (1 − I)      R_ij = S_ij / √(S_ii S_jj)      d = (x − μ)ᵀ R⁻¹ (x − μ)
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import Field

from birt_engine.methods import F, Head, Inputs, Losses, Method, Section, feature_width, torch

if TYPE_CHECKING:
    from torch import Tensor

    from birt_engine.methods import Backbone, CommonSettings, Model

_LEAST_VARIANCE = 1e-7  # so that a class of one image has R = I


class MahalanobisHead(Head):
    """Its weights are the classes' means."""

    per_class = ("weight", "precisions")
    precisions: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(width, classes, bias=False)
        self.weight.zero_()
        self.register_buffer("precisions", torch.eye(width).repeat(classes, 1, 1))

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            offsets = F.normalize(features.float()) - self.weight[:, None]  # (classes, rows, width)
            distances = (offsets @ self.precisions * offsets).sum(dim=2).T
        return distances * (-self.in_features / 2)  # as if each number had a variance of 1 / width


class FeatureCovariance(Method):
    """FeCAM: the nearest class by a Mahalanobis distance, on a frozen model's features."""

    title = "FeCAM"
    checked_against = "its authors' code"
    takes_gradients = False
    kept_per_class = ("counts", "sums", "products")

    class Settings(Section):
        """The FeCAM baseline."""

        diagonal: float = Field(
            1.0, ge=0.01, le=1000, description="Shrinkage of a covariance's diagonal (γ1)."
        )
        off_diagonal: float = Field(
            0.0, ge=0, le=1000, description="Shrinkage of its other entries (γ2)."
        )

    @classmethod
    def imposed_model(cls, model: Model) -> dict[str, Any]:
        """With few filters, since each class has a matrix of the features' width squared."""
        filters = {"stem": "filters", "blocks": 0, "encoder_blocks": 0, "filters": 24, "regions": 2}
        return {} if model.pretrained else filters

    @classmethod
    def working_bytes(cls, preset: CommonSettings) -> dict[str, int]:
        """Two matrices in fp32 for each of at least two classes."""
        return {"the covariances (model.pretrained)": 16 * feature_width(preset) ** 2}

    @classmethod
    def build_modules(cls, preset: CommonSettings, backbone: Backbone) -> None:
        classes, width = backbone.classifier.head.weight.shape
        backbone.classifier.head = MahalanobisHead(width, classes)

    def begin_task(self) -> None:
        classes, width = self.backbone.classifier.head.weight.shape
        shapes = {
            "counts": (classes,),
            "sums": (classes, width),
            "products": (classes, width, width),
        }
        self.kept = self.kept or {k: torch.zeros(v, device=self.device) for k, v in shapes.items()}

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        """Nothing minimises this: it is how the head of the last task does on the new rows."""
        features = self.backbone.classifier.features(self.backbone.encode(images)).float()
        with torch.autocast(self.device.type, enabled=False):
            units = F.normalize(features)
            for label in self.task.classes:  # finding the batch's own would wait for the device
                members = units * (labels == label)[:, None]
                self.kept["counts"][label].add_((labels == label).sum())
                self.kept["sums"][label].add_(members.sum(dim=0))
                self.kept["products"][label].addmm_(members.T, members)
        logits = self.seen(self.backbone.classifier.head(features))
        return {"current": F.cross_entropy(logits, labels)}

    def after_training(self) -> None:
        head: Any = self.backbone.classifier.head
        for label in self.task.classes:
            count, total, products = (
                self.kept[name][label].cpu().double() for name in ("counts", "sums", "products")
            )
            mean = total / count.clamp(min=1)
            covariance = (products - total.outer(mean)) / (count - 1).clamp(min=1)
            head.weight[label].copy_(mean.float())
            head.precisions[label].copy_(self._correlation(covariance).inverse().float())

    def _correlation(self, covariance: Tensor) -> Tensor:
        on = torch.eye(len(covariance), dtype=torch.bool)
        added_on = (self.settings.diagonal * covariance[on].mean()).clamp(min=_LEAST_VARIANCE)
        shrunk = covariance + added_on.where(
            on, self.settings.off_diagonal * covariance[~on].mean()
        )
        deviations = shrunk.diagonal().sqrt()
        correlation: Tensor = shrunk / deviations.outer(deviations)
        return correlation
