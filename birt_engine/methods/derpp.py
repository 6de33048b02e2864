"""DER++ (Buzzega and others, 2020, arXiv 2004.07211).

    L = CE(current images) + α MSE(one stored batch, its stored logits) + β CE(another, its labels)

The reservoir takes images all through training, so their logits come from all along its course.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from birt_engine.config.schema.section import Weight
from birt_engine.methods import F, Inputs, Losses, Section, torch
from birt_engine.methods.er import ExperienceReplay

if TYPE_CHECKING:
    from torch import Tensor

    from birt_engine.memory.episodic import Columns


class DarkExperienceReplay(ExperienceReplay):
    """DER++: one batch of stored images replays their logits, and another their labels."""

    title = "DER++"
    checked_against = "its authors' code"
    terms = ("current", "replay", "stored logits")
    reads = ("loss.old_class_margin",)

    class Settings(Section):
        """The DER++ baseline."""

        logits: Weight = Field(
            0.2, description="Weight of the stored logits' squared error (its α)."
        )
        labels: Weight = Field(
            0.5, description="Weight of the stored labels' cross-entropy (its β)."
        )

    @classmethod
    def extra_row_bytes(cls, classes: int) -> int:
        return 4 * classes

    def replayed_rows(self) -> int:
        return 2 * super().replayed_rows()

    def to_store(self, images: Tensor) -> Columns:
        logits = self.backbone.classifier.in_chunks(self.backbone.represent(images))
        logits[:, self.task.seen :] = torch.nan  # classes that were masked have no target
        return {"images": images, "logits": logits}

    def grow(self, classes: int) -> None:
        logits = self.memory.get("logits")
        self.memory.replace(
            "logits", F.pad(logits, (0, classes - logits.shape[1]), value=torch.nan)
        )

    def replay_losses(self, logits: Tensor, inputs: Inputs) -> Losses:
        for_logits, for_labels = logits.chunk(2)
        stored = self.seen(self.memory.get("logits", inputs["replay_rows"].chunk(2)[0]))
        known = ~stored.isnan()
        squared_error = ((for_logits - stored.nan_to_num()).square() * known).sum() / known.sum()
        cross_entropy = F.cross_entropy(for_labels, inputs["replay_labels"].chunk(2)[1])
        return {
            "replay": self.settings.labels * cross_entropy,
            "stored logits": self.settings.logits * squared_error,
        }
