"""Ridge regression on a frozen g, as in ACIL (Zhuang and others, 2022) and RanPAC (2023).

It keeps each class's count and mean, and the scatter S of all rows around their classes' means.
These do not depend on the rows' order, so it learns tasks exactly as it would learn them at once.
With M the means less the mean of all rows, and P the classes' shares of the rows:

    regression      W = (S/n + Mᵀ P M + λ)⁻¹ Mᵀ P       least squares on one-hot labels
    discriminant    W = (S/n + λ)⁻¹ Mᵀ                  the same directions, mixed into log-odds
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from birt_engine.config.schema.section import AnySpelling
from birt_engine.methods import F, Inputs, Losses, Method, Section, feature_width, torch

if TYPE_CHECKING:
    from collections.abc import Iterator

    from torch import Tensor

    from birt_engine.config.schema.common import CommonSettings
    from birt_engine.config.schema.model import Model

_STRIP = 256  # S is symmetric, so it is kept as strips of rows that begin at the diagonal


class Ridge(Method):
    """Ridge regression on a pretrained g, or else on filters: it keeps sums, and cannot forget."""

    title = "Ridge"
    checked_against = "a published figure"
    takes_gradients = False
    kept_per_class = ("counts", "means")

    class Settings(Section):
        """The closed-form learner."""

        penalty: float = Field(
            0.02, ge=1e-4, le=1e4, description="λ, as a share of the features' mean variance."
        )
        head: Annotated[Literal["discriminant", "regression"], AnySpelling] = Field(
            "discriminant",
            description="`regression` fits one-hot labels, and its scores are no probabilities. "
            "`discriminant` turns that fit into log-odds, with all classes equally likely.",
        )

    @classmethod
    def imposed_model(cls, model: Model) -> dict[str, Any]:
        """It trains no weight, so its features must come from elsewhere."""
        if model.pretrained:
            return {"cosine_scale": 0.0}
        return {"stem": "filters", "blocks": 0, "encoder_blocks": 0}

    @classmethod
    def working_bytes(cls, preset: CommonSettings) -> dict[str, int]:
        """In fp32: half of S, and the whole of it and of its factor while solving."""
        return {"the sums (model.filters, model.regions)": 10 * feature_width(preset) ** 2}

    @classmethod
    def doubts(cls, preset: CommonSettings, steps: int) -> Iterator[str]:
        if preset.memory.bytes:
            yield "ridge replays nothing, and memory.bytes does not bound its sums."

    def begin_task(self) -> None:
        classes, width = self.backbone.classifier.head.weight.shape
        shapes = {"counts": (classes,), "means": (classes, width)} | {
            f"scatter.{start}": (min(_STRIP, width - start), width - start)
            for start in range(0, width, _STRIP)
        }
        self.kept = self.kept or {k: torch.zeros(v, device=self.device) for k, v in shapes.items()}
        self._classes = torch.tensor(self.task.classes, device=self.device)

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        """Nothing minimises this: it is how the head of the last task does on the new rows."""
        classifier = self.backbone.classifier
        features = classifier.features(self.backbone.encode(images)).float()
        with torch.autocast(self.device.type, enabled=False):
            self._add(features, labels)
            return {"current": F.cross_entropy(self.seen(classifier.head(features)), labels)}

    def _add(self, features: Tensor, labels: Tensor) -> None:
        """By Chan's update of centred sums, which keeps the digits that raw sums would cancel."""
        classes = self._classes  # all of the task's: finding the batch's would wait for the device
        members = (labels == classes[:, None]).float()
        held, added = self.kept["counts"][classes], members.sum(dim=1)
        batch_means = members @ features / added.clamp(min=1)[:, None]
        moves, shares = (
            batch_means - self.kept["means"][classes],
            added / (held + added).clamp(min=1),
        )
        centred = features - members.T @ batch_means
        rows = torch.cat([centred, moves * (held * shares).sqrt()[:, None]])
        for start in range(0, rows.shape[1], _STRIP):
            self.kept[f"scatter.{start}"].addmm_(rows[:, start : start + _STRIP].T, rows[:, start:])
        self.kept["means"][classes] += moves * shares[:, None]
        self.kept["counts"][classes] += added

    def after_training(self) -> None:
        counts, means = self.kept["counts"][: self.task.seen], self.kept["means"][: self.task.seen]
        shares, width = counts / counts.sum(), means.shape[1]
        centre = shares @ means
        means = means - centre
        covariance = torch.zeros(width, width, device=self.device)  # only its upper half is read
        for start in range(0, width, _STRIP):
            covariance[start : start + _STRIP, start:] = (
                self.kept[f"scatter.{start}"] / counts.sum()
            )
        variance = covariance.diagonal().mean() + shares @ means.square().mean(dim=1)
        covariance.diagonal().add_(self.settings.penalty * variance.clamp(min=1e-12))
        if self.settings.head == "regression":
            targets = means.T * shares
            weights, biases = _solve(covariance.addmm_(targets, means), targets), shares
        else:
            weights = _solve(covariance, means.T)
            biases = (weights * means).sum(dim=1) / -2
        head = self.backbone.classifier.head
        head.weight[: len(counts)], head.bias[: len(counts)] = weights, biases - weights @ centre


def _solve(covariance: Tensor, targets: Tensor) -> Tensor:
    """One row of weights for each class."""
    factor = torch.linalg.cholesky(covariance, upper=True)
    # In two halves, since torch 2.11 has no cholesky_solve for MPS.
    halfway = torch.linalg.solve_triangular(factor.T, targets, upper=False)
    weights: Tensor = torch.linalg.solve_triangular(factor, halfway, upper=True).T
    return weights
