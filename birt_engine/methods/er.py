"""Experience replay (Chaudhry and others, 2019, arXiv 1902.10486).

L = CE(current images) + α CE(a batch from a reservoir of all images so far),  with α = 1
"""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from birt_engine.methods import F, Inputs, Losses, Method, torch

if TYPE_CHECKING:
    from torch import Tensor


class ExperienceReplay(Method):
    """ER: replays a reservoir of images beside the current ones."""

    title = "ER"
    checked_against = "the code of Mammoth and of ER-ACE's authors"
    stores = "images"
    fills_memory = "each step"
    replay_weight = 1.0
    terms: ClassVar[tuple[str, ...]] = ("current", "replay")
    reads: ClassVar[tuple[str, ...]] = ("loss.replay", "loss.old_class_margin")

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        if not self.memory:
            return super().losses(images, labels, inputs)
        logits = self.seen(self.backbone(torch.cat([images, self.recalled_images(inputs)])))
        current, replayed = logits.tensor_split([len(images)])
        losses = {"current": self.current_loss(current, labels)}
        return losses | self.replay_losses(replayed, inputs)

    def replay_losses(self, logits: Tensor, inputs: Inputs) -> Losses:
        weight = self.preset.loss.replay
        return {"replay": weight * F.cross_entropy(logits, inputs["replay_labels"])}
