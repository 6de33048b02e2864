"""RanPAC (McDonnell and others, 2023, arXiv 2307.02251), without its first-session adaptation.

    h = relu(f W)      G = Σ h hᵀ      C = Σ y hᵀ      scores = C (G + λ)⁻¹ h

W is random and fixed. λ is chosen in each task, by the squared error on a fifth of its images.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import Field

from birt_engine.methods import F, Head, Inputs, Losses, Method, Section, torch

if TYPE_CHECKING:
    from torch import Tensor

    from birt_engine.methods import Backbone, CommonSettings, Model

_PENALTIES = [10.0**power for power in range(-8, 9)]
_STRIP = 1024  # G is symmetric, so only strips that end at the diagonal are summed and read


class ProjectedHead(Head):
    projection: Tensor

    def __init__(self, width: int, features: int, classes: int) -> None:
        super().__init__(features, classes, bias=False)
        self.weight.zero_()
        self.register_buffer("projection", torch.randn(width, features))

    def project(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return F.relu(features.float() @ self.projection)

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return F.linear(self.project(features), self.weight)

    def familiarity(self, features: Tensor) -> Tensor:
        return super().familiarity(self.project(features))


class RandomProjection(Method):
    """RanPAC: ridge regression on a wide random projection of a frozen model's features."""

    title = "RanPAC"
    checked_against = "a published figure, and its authors' code"
    takes_gradients = False
    kept_per_class = ("sums",)

    class Settings(Section):
        """The RanPAC baseline."""

        features: int = Field(
            2000, ge=1, le=100_000, description="Width of the projection (M). Its paper has 10,000."
        )

    @classmethod
    def imposed_model(cls, model: Model) -> dict[str, Any]:
        return {} if model.pretrained else {"stem": "filters", "blocks": 0, "encoder_blocks": 0}

    @classmethod
    def working_bytes(cls, preset: CommonSettings) -> dict[str, int]:
        """G in fp32, and two copies of it in fp64 while solving."""
        return {"the Gram matrix (ranpac.features)": 20 * preset.table("ranpac").features ** 2}

    @classmethod
    def build_modules(cls, preset: CommonSettings, backbone: Backbone) -> None:
        classes, width = backbone.classifier.head.weight.shape
        backbone.classifier.head = ProjectedHead(width, preset.table("ranpac").features, classes)

    def before_training(self) -> None:
        if not self.kept:
            classes, features = self.backbone.classifier.head.weight.shape
            self.kept["gram"] = torch.zeros(features, features, device=self.device)
            self.kept["sums"] = torch.zeros(classes, features, device=self.device)

    def _rows_and_targets(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        classifier: Any = self.backbone.classifier
        rows = classifier.head.project(classifier.features(self.backbone.encode(images)))
        return rows, F.one_hot(labels, len(self.kept["sums"])).float()

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        """Nothing minimises this: it is how the head of the last task does on the new rows."""
        rows, targets = self._rows_and_targets(images, labels)
        with torch.autocast(self.device.type, enabled=False):
            for start in range(0, rows.shape[1], _STRIP):
                strip, left = slice(start, start + _STRIP), slice(start + _STRIP)
                self.kept["gram"][strip, left].addmm_(rows[:, strip].T, rows[:, left])
            self.kept["sums"].addmm_(targets.T, rows)
            scores = F.linear(rows, self.backbone.classifier.head.weight)
            return {"current": (scores - targets).square().sum(dim=1).mean()}

    def after_training(self) -> None:
        gram, sums = (self.kept[name].cpu().double() for name in ("gram", "sums"))
        # A smaller λ would drown in the rounding of G's sums.
        least = 1e-5 * len(gram) ** 0.5 * max(float(gram.diagonal().mean()), 1e-12)
        rows = self.task.train[self.generator("penalty").permutation(len(self.task.train))]
        batches = [self._rows_and_targets(*batch) for batch in self.task_batches(rows=rows)]
        projected, targets = (torch.cat(c).cpu().double() for c in zip(*batches, strict=True))
        penalty = best_penalty(projected, targets, sorted({max(p, least) for p in _PENALTIES}))
        self.log_value("penalty", penalty)
        gram.diagonal().add_(penalty)
        weights = torch.cholesky_solve(sums.T, torch.linalg.cholesky(gram)).T
        self.backbone.classifier.head.weight.copy_(weights.float())


def best_penalty(rows: Tensor, targets: Tensor, penalties: list[float]) -> float:
    """The one whose fit to the first four fifths of the rows errs least on the others."""
    cut = max(1, len(rows) * 4 // 5)
    fitted, wanted, held_out = rows[:cut], targets[:cut], rows[cut:]
    if cut < rows.shape[1]:  # the dual form has the smaller matrix
        gram, left, right = fitted @ fitted.T, held_out @ fitted.T, wanted
    else:
        gram, left, right = fitted.T @ fitted, held_out, fitted.T @ wanted

    def error(penalty: float) -> float:
        penalised = gram.diagonal_scatter(gram.diagonal() + penalty)
        return float((left @ torch.linalg.solve(penalised, right) - targets[cut:]).norm())

    return min(penalties, key=error)
