"""Elastic weight consolidation (Kirkpatrick and others, 2017, arXiv 1612.00796).

    L = CE + Σ_tasks λ/2 Σ_i F_i (θ_i − θ*_i)²

A sum of quadratics is one quadratic and a constant. So it keeps only the sum of the tasks' F, and
the mean of their θ* weighted by F.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from birt_engine.methods import F, Inputs, Losses, Method, Section, torch

if TYPE_CHECKING:
    from torch import Tensor


class ElasticWeightConsolidation(Method):
    """EWC: stores no image, and holds back the weights that earlier tasks depend on."""

    title = "EWC"
    terms = ("current", "penalty")
    reads = ("loss.old_class_margin",)

    class Settings(Section):
        """Elastic weight consolidation."""

        strength: float = Field(100.0, ge=0, le=1e9, description="Weight of the penalty (its λ).")
        images: int = Field(
            1000, ge=1, le=10_000_000, description="Images of a task that estimate its Fisher."
        )

    def _weights(self) -> dict[str, Tensor]:
        return {name: w for name, w in self.backbone.named_parameters() if w.requires_grad}

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        if not self.kept:
            return super().losses(images, labels, inputs)
        squares = [
            (self.kept[f"fisher.{name}"] * (weight - self.kept[f"anchor.{name}"]).square()).sum()
            for name, weight in self._weights().items()
        ]
        return {
            "current": self.current_loss(self.seen(self.backbone(images)), labels),
            "penalty": self.settings.strength / 2 * torch.stack(squares).sum(),
        }

    def after_training(self) -> None:
        weights = self._weights()
        for (name, weight), added in zip(weights.items(), self._fisher(), strict=True):
            fisher = self.kept.get(f"fisher.{name}", 0) + added
            anchor = self.kept.get(f"anchor.{name}", weight)
            self.kept[f"anchor.{name}"] = anchor.lerp(weight, (added / fisher).nan_to_num())
            self.kept[f"fisher.{name}"] = fisher

    def _fisher(self) -> list[Tensor]:
        """The mean squared gradient of log p(y | x), with y drawn from the model's own answer."""
        rng, weights = self.generator("fisher"), list(self._weights().values())
        rows = self.task.train[rng.permutation(len(self.task.train))[: self.settings.images]]
        fisher = [torch.zeros_like(weight) for weight in weights]
        for image, _ in self.task_batches(1, rows):
            noise = torch.from_numpy(rng.gumbel(size=self.task.seen)).float().to(self.device)
            with torch.enable_grad():
                logits = self.seen(self.backbone(image))
                loss = F.cross_entropy(logits, (logits + noise).argmax(dim=1))
            for total, gradient in zip(fisher, torch.autograd.grad(loss, weights), strict=True):
                total.addcmul_(gradient, gradient, value=1 / len(rows))
        return fisher

    def grow(self, classes: int) -> None:
        for name, old in self.kept.items():
            if ".head." in name:
                self.kept[name] = F.pad(old, (0, 0) * (old.ndim - 1) + (0, classes - len(old)))
