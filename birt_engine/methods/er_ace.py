"""ER-ACE (Caccia and others, 2022, arXiv 2104.05025): replay with an asymmetric cross-entropy.

    L = CE(x, among the classes of the incoming batch) + CE(replayed, among all classes seen)

New images then never push old classes down, and only replay decides between old and new. The
paper's memory is a reservoir, so it replays the current task's classes too. Here it fills at a
task's end, so the second term takes their share from the incoming batch.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from birt_engine.methods import F, Inputs, Losses, Method, torch

if TYPE_CHECKING:
    from torch import Tensor


class AsymmetricReplay(Method):
    """ER-ACE: new images compete only among their own classes, and replayed ones among all."""

    title = "ER-ACE"
    stores = "images"
    terms = ("current", "replay")

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        if not self.memory:
            return super().losses(images, labels, inputs)
        logits = self.seen(self.backbone(torch.cat([images, self.recalled_images(inputs)])))
        current, replayed = logits.tensor_split([len(images)])
        incoming = torch.zeros_like(self.absent).index_fill(0, labels, True)
        # A reservoir would hold the classes equally, by the task's end.
        share = len(self.task.classes) / (self.task.known + len(self.task.classes))
        on_old = F.cross_entropy(replayed, inputs["replay_labels"])
        return {
            "current": F.cross_entropy(current.masked_fill(~incoming, -torch.inf), labels),
            "replay": (1 - share) * on_old + share * F.cross_entropy(current, labels),
        }
