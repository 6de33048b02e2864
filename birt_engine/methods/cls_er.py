"""CLS-ER (Arani, Sarfraz and Zonooz, 2022, arXiv 2201.12604): replay with two semantic memories.

    L = CE(current and replayed rows) + λ MSE(f_w(replayed), Z)

For each replayed row, Z is the logits of whichever of the plastic and the stable model gives its
label the higher probability. Both are moving averages of f_w, and the stable one answers.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import Field

from birt_engine.methods import Classifier, Draw, F, Inputs, Losses, Method, Section, torch

if TYPE_CHECKING:
    from torch import Tensor

    from birt_engine.methods import Generators, Model


class ComplementaryLearning(Method):
    """CLS-ER: replays a reservoir of images, held to a fast and a slow average of the model."""

    title = "CLS-ER"
    checked_against = "its authors' code"
    stores = "images"
    fills_memory = "each step"
    terms = ("current", "replay", "consistency")
    model_names = ("stable", "plastic", "working")
    untuned_models = ("stable", "plastic")
    reads = ("loss.old_class_margin",)

    class Settings(Section):
        """The CLS-ER baseline."""

        consistency: float = Field(
            0.1, ge=0, le=1000, description="Weight of the logits' squared error (its λ)."
        )
        plastic_rate: float = Field(
            0.9, ge=0, le=1, description="Chance in each step that the plastic model moves (r_P)."
        )
        plastic_decay: float = Field(
            0.999, ge=0, le=1, description="The share of itself that a move keeps (α_P)."
        )
        stable_rate: float = Field(
            0.7, ge=0, le=1, description="Chance in each step that the stable model moves (r_S)."
        )
        stable_decay: float = Field(
            0.999, ge=0, le=1, description="The share of itself that a move keeps (α_S)."
        )

    @classmethod
    def imposed_model(cls, model: Model) -> dict[str, Any]:
        """The three models share g, so a g that learns is given no blocks."""
        return {} if model.pretrained else {"encoder_blocks": 0}

    def begin_task(self) -> None:
        if not self.copies:
            self.copies = {
                n: self.frozen_copy(self.backbone.classifier) for n in self.untuned_models
            }
            self.kept["steps"] = torch.zeros((), dtype=torch.int64, device=self.device)

    def draw(self, generators: Generators) -> Draw:
        rates = {"plastic": self.settings.plastic_rate, "stable": self.settings.stable_rate}
        # These are not declared as gates, which open only from task 2 on.
        self._moving = [name for name, rate in rates.items() if generators[name].random() < rate]
        return super().draw(generators)

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        if not self.memory:
            return super().losses(images, labels, inputs)
        tokens = self.backbone.encode(torch.cat([images, self.recalled_images(inputs)]))
        current, replayed = self.seen(self.backbone.classifier(tokens)).tensor_split([len(images)])
        old, old_labels = tokens[len(images) :].detach(), inputs["replay_labels"]
        stable, plastic = (self.seen(self.copies[name](old)) for name in ("stable", "plastic"))
        errors = [F.cross_entropy(each, old_labels, reduction="none") for each in (stable, plastic)]
        targets = stable.where((errors[0] < errors[1])[:, None], plastic)
        return {
            "current": self.current_loss(current, labels) * len(images) / len(tokens),
            "replay": F.cross_entropy(replayed, old_labels, reduction="sum") / len(tokens),
            "consistency": self.settings.consistency * F.mse_loss(replayed, targets),
        }

    def after_step(self, draw: Draw) -> None:
        steps = self.kept["steps"].add_(1)
        for name in self._moving:
            # Early moves are larger, or the first weights would linger for thousands of steps.
            share = (1 / (steps + 1)).clamp(min=1 - getattr(self.settings, f"{name}_decay"))
            pairs = self.copies[name].parameters(), self.backbone.classifier.parameters()
            for average, working in zip(*pairs, strict=True):
                average.lerp_(working, share)

    def models(self, working: Classifier) -> dict[str, Classifier]:
        return {name: self.copies.get(name, working) for name in self.model_names}

    def model_between_steps(self) -> Classifier:
        return self.models(self.backbone.classifier)["stable"]
