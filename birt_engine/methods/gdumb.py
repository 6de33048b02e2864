"""GDumb (Prabhu, Torr and Dokania, 2020): a greedy, balanced memory, and a learner of it alone.

A task's images are only offered to the memory. The model then starts again from its first weights,
and takes the task's steps on batches of the memory.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from birt_engine.methods import F, Inputs, Losses, Method, torch

if TYPE_CHECKING:
    from numpy.random import Generator
    from torch import Tensor


class GreedySampler(Method):
    """GDumb: keeps a balanced sample, and trains a fresh model on that alone after each task."""

    title = "GDumb"
    stores = "images"
    fills_memory = "before training"
    terms = ("replay",)

    def row_to_replace(self, label: int, rng: Generator) -> int | None:
        """A class that is below its share takes a random row of a largest class."""
        counts = self.memory.counts
        if counts[label] >= len(self.memory) / sum(count > 0 for count in counts):
            return None
        of_largest = torch.tensor(counts)[self.memory.labels] == max(counts)
        return int(rng.choice(of_largest.nonzero().flatten().numpy()))

    def before_training(self) -> None:
        backbone, head = self.backbone, self.backbone.classifier.head
        if "first" not in self.copies:
            self.copies["first"] = self.frozen_copy(backbone)
        backbone.classifier.load_state_dict(self.copies["first"].classifier.state_dict())
        if not backbone.is_frozen:
            backbone.encoder.load_state_dict(self.copies["first"].encoder.state_dict())
        if head.starts_at_means:  # of the memory, since it may learn from nothing else
            tokens = backbone.represent(self.memory.get("images"))
            features = F.normalize(backbone.classifier.features_in_chunks(tokens))
            members = F.one_hot(self.memory.labels, self.task.seen).float().to(self.device)
            head.point_at(range(self.task.seen), F.normalize(members.T @ features))

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        logits = self.seen(self.backbone(self.recalled_images(inputs)))
        return {"replay": F.cross_entropy(logits, inputs["replay_labels"])}
