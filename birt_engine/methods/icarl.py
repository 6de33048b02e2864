"""iCaRL (Rebuffi and others, 2017, arXiv 1611.07725).

It trains on the task's images and the exemplars together, with a sigmoid for each class. A new
class's target is the label, and an old class's is what the network said before the task (its
Algorithm 3). It classifies by the nearest mean of exemplars (its Algorithm 1).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from birt_engine.methods import F, Inputs, Losses, Method, torch

if TYPE_CHECKING:
    from torch import Tensor

    from birt_engine.backbones.classifier import Classifier


class IncrementalClassifier(Method):
    """iCaRL: distils old classes on new and stored images, and picks the nearest class mean."""

    title = "iCaRL"
    checked_against = "its authors' code, for herding and the class means"
    stores = "images"
    terms = ("current", "distillation")
    model_names = ("means", "working")

    def replayed_rows(self) -> int:
        """The exemplars' share of a batch that is drawn from them and the task together."""
        batch = min(self.preset.training.batch_size, len(self.task.train))
        return max(1, round(batch * len(self.memory) / len(self.task.train)))

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        if self.memory:
            images = torch.cat([images, self.recalled_images(inputs)])
            labels = torch.cat([labels, inputs["replay_labels"]])
        logits = self.seen(self.backbone(images))
        targets = F.one_hot(labels, self.task.seen).float()
        if previous := self.copies.get("previous"):
            targets = self.seen(previous(images)).sigmoid().where(self.absent, targets)
        by_class = F.binary_cross_entropy_with_logits(logits, targets, reduction="none").mean(dim=0)
        losses = {"current": (by_class * ~self.absent).sum()}
        return losses | {"distillation": (by_class * self.absent).sum()} if previous else losses

    def end_task(self) -> None:
        self.copies["previous"] = self.frozen_copy(self.backbone)

    def models(self, working: Classifier) -> dict[str, Classifier]:
        tokens = self.backbone.represent(self.memory.get("images"))
        features = F.normalize(working.features_in_chunks(tokens))
        means = torch.stack([rows.mean(dim=0) for rows in features.split(self.memory.counts)])
        # Among unit vectors the nearest has the largest product, so the means serve as a head.
        nearest = self.frozen_copy(working)
        nearest.head.point_at(range(len(means)), F.normalize(means.nan_to_num()))  # NaN if empty
        return {"means": nearest, "working": working}
