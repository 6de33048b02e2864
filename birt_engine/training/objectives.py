"""What the training loop can be asked to minimise: a task's loss, or fine-tuning's."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from birt_engine.data.images import Images
from birt_engine.methods.base import Draw, Inputs, Losses, Method
from birt_engine.randomness import Generators


@dataclass
class Objective(ABC):
    method: Method
    trained: nn.Module
    rows: Tensor  # what an epoch passes over: row numbers, on the host

    @abstractmethod
    def draw(self, rows: Tensor, generators: Generators) -> Draw: ...

    @abstractmethod
    def losses(self, inputs: Inputs) -> Losses: ...

    def after_step(self, draw: Draw) -> None:  # noqa: B027
        """Called after the weights' update, if the step had one."""


@dataclass
class _OnImages(Objective):
    images: Images

    def draw(self, rows: Tensor, generators: Generators) -> Draw:
        views = self.method.backbone.draw_views(len(rows), generators["augmentation"])
        return Draw(self.images.draw(rows) | {"views": views})

    def batch(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        backbone, images = self.method.backbone, self.images.drawn(inputs)
        if not self.method.takes_gradients:
            return backbone.prepare(images), inputs["labels"]
        return backbone.view(images, inputs["views"]), inputs["labels"]


class LearnTask(_OnImages):
    def draw(self, rows: Tensor, generators: Generators) -> Draw:
        draw = self.method.draw(generators)
        draw.inputs |= super().draw(rows, generators).inputs
        return draw

    def losses(self, inputs: Inputs) -> Losses:
        return self.method.losses(*self.batch(inputs), inputs)

    @torch.no_grad()
    def after_step(self, draw: Draw) -> None:
        self.method.after_step(draw)


class TuneOnImages(_OnImages):
    def losses(self, inputs: Inputs) -> Losses:
        images, labels = self.batch(inputs)
        with torch.no_grad():
            representations = self.method.backbone.encode(images)
        logits = self.method.seen(self.trained(representations))
        return {"balanced": F.cross_entropy(logits, labels)}


class TuneOnMemory(Objective):
    def draw(self, rows: Tensor, generators: Generators) -> Draw:
        return Draw(self.method.draw_recall(rows, generators))

    def losses(self, inputs: Inputs) -> Losses:
        logits = self.method.seen(self.trained(self.method.recalled_representations(inputs)))
        return {"balanced": F.cross_entropy(logits, inputs["replay_labels"])}
