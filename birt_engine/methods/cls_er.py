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
    from collections.abc import Iterator

    from torch import Tensor

    from birt_engine.methods import CommonSettings, Generators, Model

_PAPERS_DECAY = 0.999
_DECAY = (
    "The share of itself that a move keeps ({}). "
    f"If unset, it is the paper's {_PAPERS_DECAY}, or less in a task that is too short for that."
)
# Unless a decay is set, a model's moves in one task add up to at least this.
_MOVES_PER_TASK = {"stable": 2, "plastic": 5}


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
        plastic_decay: float | None = Field(None, ge=0, le=1, description=_DECAY.format("α_P"))
        stable_rate: float = Field(
            0.7, ge=0, le=1, description="Chance in each step that the stable model moves (r_S)."
        )
        stable_decay: float | None = Field(None, ge=0, le=1, description=_DECAY.format("α_S"))

    @classmethod
    def imposed_model(cls, model: Model) -> dict[str, Any]:
        """The three models share g, so a g that learns is given no blocks."""
        return {} if model.pretrained else {"encoder_blocks": 0}

    @classmethod
    def doubts(cls, preset: CommonSettings, steps: int) -> Iterator[str]:
        yield from super().doubts(preset, steps)
        settings = preset.table("cls_er")
        per_step = settings.stable_rate * _share_of_a_move(settings, "stable", steps)
        if (moved := 1 - (1 - per_step) ** steps) < 0.5:
            yield (
                f"A task has only {steps} steps, in which the stable model may move just "
                f"{moved:.0%} of the way to f_w. Lower cls_er.stable_decay or leave it unset, or "
                "raise cls_er.stable_rate or training.min_steps."
            )

    def begin_task(self) -> None:
        steps = self.preset.training.steps_for(len(self.task.train))
        self._shares = {n: _share_of_a_move(self.settings, n, steps) for n in self.untuned_models}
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
            share = (1 / (steps + 1)).clamp(min=self._shares[name])
            pairs = self.copies[name].parameters(), self.backbone.classifier.parameters()
            for average, working in zip(*pairs, strict=True):
                average.lerp_(working, share)

    def models(self, working: Classifier) -> dict[str, Classifier]:
        return {name: self.copies.get(name, working) for name in self.model_names}

    def model_between_steps(self) -> Classifier:
        return self.models(self.backbone.classifier)["stable"]


def _share_of_a_move(settings: Any, name: str, steps: int) -> float:
    """1 - α. With the paper's α, a model needs thousands of steps to learn the newest task."""
    decay: float | None = getattr(settings, f"{name}_decay")
    if decay is not None:
        return 1 - decay
    moves: float = getattr(settings, f"{name}_rate") * steps
    return max(1 - _PAPERS_DECAY, _MOVES_PER_TASK[name] / max(moves, _MOVES_PER_TASK[name]))
