"""Plain cross-entropy on each task in turn, which papers call SGD or fine-tuning."""

from __future__ import annotations

from typing import TYPE_CHECKING

from birt_engine.methods import Inputs, Losses, Method

if TYPE_CHECKING:
    from torch import Tensor


class Naive(Method):
    """No replay and no defence against forgetting: the floor."""

    title = "Naive"
    reads = ("loss.old_class_margin",)

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        return {"current": self.current_loss(self.seen(self.backbone(images)), labels)}
