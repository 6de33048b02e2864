"""ER-ACE (Caccia and others, 2022, arXiv 2104.05025): replay with an asymmetric cross-entropy.

    L = CE(x, among the classes of the incoming batch) + CE(replayed, among all classes seen)

New images then never push old classes down, and only replay decides between old and new. That
works because the reservoir replays the current task's classes too.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from birt_engine.methods import F, Inputs, Losses, Method, torch

if TYPE_CHECKING:
    from torch import Tensor


class AsymmetricReplay(Method):
    """ER-ACE: new images compete only among their own classes, and replayed ones among all."""

    title = "ER-ACE"
    checked_against = "its authors' code"
    stores = "images"
    fills_memory = "each step"
    terms = ("current", "replay")

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        if not self.memory:
            return super().losses(images, labels, inputs)
        logits = self.seen(self.backbone(torch.cat([images, self.recalled_images(inputs)])))
        current, replayed = logits.tensor_split([len(images)])
        incoming = torch.zeros_like(self.absent).index_fill(0, labels, True)
        replay = F.cross_entropy(replayed, inputs["replay_labels"])
        if self.filling(self.preset) == "by herding":
            # That memory lacks the current classes, so the incoming batch takes their share.
            share = len(self.task.classes) / (self.task.known + len(self.task.classes))
            replay = (1 - share) * replay + share * F.cross_entropy(current, labels)
        among_incoming = current.masked_fill(~incoming, -torch.inf)
        return {"current": F.cross_entropy(among_incoming, labels), "replay": replay}
