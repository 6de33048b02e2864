"""Learning without Forgetting (Li and Hoiem, 2016, arXiv 1606.09282).

    L = CE(ŷ, y) + λ_o CE(softmax(old logits / T), softmax(recorded old logits / T))

The paper has a head for each task. There is no task label here, so the first term is over all
classes seen, and the old classes share one softmax. Its warm-up of the new head is left out.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from birt_engine.config.schema.section import Weight
from birt_engine.methods import F, Inputs, Losses, Method, Section

if TYPE_CHECKING:
    from torch import Tensor


class LearningWithoutForgetting(Method):
    """LwF: stores nothing, and holds old classes' outputs on new images to what they were."""

    title = "LwF"
    terms = ("current", "distillation")
    reads = ("loss.old_class_margin",)

    class Settings(Section):
        """Learning without Forgetting."""

        weight: Weight = Field(1.0, description="Weight of the distillation loss (its λ_o).")
        temperature: float = Field(
            2.0, ge=0.1, le=100, description="Softens both sides of the distillation (its T)."
        )

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        if not self.task.known:
            return super().losses(images, labels, inputs)
        logits, recorded = self.seen(self.backbone(images)), self.copies["previous"](images)
        old, then = (
            each[:, : self.task.known] / self.settings.temperature for each in (logits, recorded)
        )
        return {
            "current": self.current_loss(logits, labels),
            "distillation": self.settings.weight * F.cross_entropy(old, then.softmax(dim=1)),
        }

    def end_task(self) -> None:
        self.copies["previous"] = self.frozen_copy(self.backbone)
