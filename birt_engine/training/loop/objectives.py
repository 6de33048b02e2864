"""What the training loop can be asked to minimise: a task's loss, or fine-tuning's."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from birt_engine.common.randomness import Generators
from birt_engine.data.images.image_set import Images
from birt_engine.methods.base import Draw, Inputs, Losses, Method
from birt_engine.training.loop.exemplars import MemoryWriter

_CURRENT = "current_"  # sets the current rows' views of tokens apart from the replayed rows'


@dataclass
class Objective(ABC):
    method: Method
    trained: nn.Module
    rows: Tensor  # what an epoch passes over: row numbers, on the host

    @abstractmethod
    def draw(self, rows: Tensor, generators: Generators) -> Draw: ...

    @abstractmethod
    def losses(self, inputs: Inputs) -> Losses: ...

    def after_step(self, draw: Draw, epoch: int) -> None:  # noqa: B027
        """Called after the weights' update, if the step had one."""


@dataclass
class _OnImages(Objective):
    images: Images

    def draw(self, rows: Tensor, generators: Generators) -> Draw:
        backbone, rng = self.method.backbone, generators["augmentation"]
        inputs = self.images.draw(rows) | {"views": backbone.draw_views(len(rows), rng)}
        if self.method.memory.rounds:
            token_views = backbone.draw_token_views(len(rows), rng)
            inputs |= {f"{_CURRENT}{name}": view for name, view in token_views.items()}
        return Draw(inputs)

    def batch(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        backbone, images = self.method.backbone, self.images.drawn(inputs)
        if not self.method.takes_gradients:
            return backbone.prepare(images), inputs["labels"]
        if self.method.memory.rounds:
            return self._as_replayed(images, inputs), inputs["labels"]
        return backbone.view(images, inputs["views"]), inputs["labels"]

    def _as_replayed(self, images: Tensor, inputs: Inputs) -> Tensor:
        """Rounded, then viewed, as stored rows are. Or f would learn that rounded means old."""
        backbone, memory = self.method.backbone, self.method.memory
        if self.method.stores == "images":
            return backbone.view(memory.rounded(images), inputs["views"])
        tokens = memory.rounded(backbone.encode(backbone.view(images, inputs["views"])))
        views = {k.removeprefix(_CURRENT): v for k, v in inputs.items() if k.startswith(_CURRENT)}
        return backbone.view_tokens(tokens, views)


@dataclass
class LearnTask(_OnImages):
    writer: MemoryWriter | None = None

    def __post_init__(self) -> None:
        method = self.method
        if margin := method.preset.training.scarce_class_margin:
            counts = self.images.labels[self.rows].bincount(minlength=method.task.seen)
            ratios = (counts.max() / counts).where(counts > 0, 1)
            method.scarcity = (margin * ratios.log()).to(method.device)

    def draw(self, rows: Tensor, generators: Generators) -> Draw:
        draw, self._step_rows = self.method.draw(generators), rows
        draw.inputs |= super().draw(rows, generators).inputs
        return draw

    def losses(self, inputs: Inputs) -> Losses:
        return self.method.losses(*self.batch(inputs), inputs)

    @torch.no_grad()
    def after_step(self, draw: Draw, epoch: int) -> None:
        if self.writer:
            self.writer.after_step(self._step_rows, epoch)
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
