"""What the training loop asks of a method. As it stands, this is the `naive` baseline.

A step has two halves. `draw` makes every random choice, on the host. `losses` is then a pure
function of tensors on the device, which is what lets a CUDA graph replay it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from birt_engine.data.augment import apply_views, draw_views
from birt_engine.methods.memory import Columns, EpisodicMemory
from birt_engine.models.vit import Classifier, Network
from birt_engine.preset.schema import Preset
from birt_engine.randomness import Generators
from birt_engine.runs.events import ModelName

Inputs = Mapping[str, Tensor]
Losses = dict[str, Tensor]  # the weighted terms, which add up to the loss
CHUNK_ROWS = 128  # rows in a forward pass that takes no gradient


@dataclass
class Draw:
    inputs: dict[str, Tensor] = field(default_factory=dict)
    gates: dict[str, bool] = field(default_factory=dict)  # those that had a chance: did each fire?


class Method:
    def __init__(self, preset: Preset, network: Network) -> None:
        self.preset = preset
        self.network = network
        self.device = next(network.parameters()).device
        self.memory = EpisodicMemory(preset.memory.size)
        self.classes = range(0)  # the current task's

    def begin_task(self, classes: range) -> None:
        """Called before a task's first step, and again when a run resumes within it."""
        self.classes = classes

    def learner(self) -> nn.Module:
        """The part of the network that the current task trains."""
        return self.network

    def draw(self, generators: Generators) -> Draw:
        return Draw()

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        return {"current": F.cross_entropy(self.seen(self.network(images)), labels)}

    def current_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The current rows' cross-entropy in a step that replays."""
        if margin := self.preset.loss.old_class_margin:
            old, new = logits.tensor_split([self.classes.start], dim=1)
            logits = torch.cat([old - margin, new], dim=1)
        return F.cross_entropy(logits, labels)

    def after_step(self, draw: Draw) -> None:
        """Called after the weights' update, if the step had one."""

    def end_task(self) -> None:
        """Called after the task's evaluation and fine-tuning."""

    def seen(self, logits: Tensor) -> Tensor:
        """Classes are numbered in the order of learning, so masking the unseen is a slice."""
        return logits[:, : self.classes.stop]

    def models(self, working: Classifier) -> dict[ModelName, Classifier]:
        """What to evaluate, given f_w before or after fine-tuning."""
        return {"working": working}

    def to_store(self, pixels: Tensor) -> Columns:
        """What the memory keeps of these exemplars."""
        return {"pixels": pixels}

    def draw_recall(self, rows: Tensor, generators: Generators) -> dict[str, Tensor]:
        """A batch of the memory's rows, for fine-tuning."""
        views = draw_views(self.preset, len(rows), generators["replay augmentation"])
        return {
            "replay_rows": rows,
            "replay_labels": self.memory.labels[rows],
            "replay_views": views,
        }

    def recalled_images(self, inputs: Inputs) -> Tensor:
        pixels = self.memory.columns["pixels"][inputs["replay_rows"]]
        return apply_views(pixels, inputs["replay_views"])

    def recalled_representations(self, inputs: Inputs) -> Tensor:
        with torch.no_grad():
            representations: Tensor = self.network.encoder(self.recalled_images(inputs))
        return representations

    def state_dict(self) -> dict[str, Any]:
        return {"network": self.network.state_dict(), "memory": self.memory.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.memory.load_state_dict(state["memory"], self.device)
