"""Baselines that replay stored images. They never freeze g, and fill their memory as BiRT does."""

import torch
import torch.nn.functional as F
from torch import Tensor

from birt_engine.data.augment import normalise
from birt_engine.methods.base import CHUNK_ROWS, Draw, Inputs, Losses, Method
from birt_engine.methods.memory import Columns
from birt_engine.randomness import Generators


class ExperienceReplay(Method):
    """ER: Eq. 2, on images."""

    batches = 1  # replayed in a step

    def draw(self, generators: Generators) -> Draw:
        if not self.memory:
            return Draw()
        count = self.batches * self.preset.replay_batch_size
        return Draw(self.draw_recall(self.memory.sample(count, generators["replay"]), generators))

    def losses(self, images: Tensor, labels: Tensor, inputs: Inputs) -> Losses:
        if not self.memory:
            return super().losses(images, labels, inputs)
        logits = self.seen(self.network(torch.cat([images, self.recalled_images(inputs)])))
        current, replayed = logits.tensor_split([len(images)])
        return {"current": self.current_loss(current, labels)} | self.replay_losses(
            replayed, inputs
        )

    def replay_losses(self, logits: Tensor, inputs: Inputs) -> Losses:
        weight = self.preset.loss.replay
        return {"replay": weight * F.cross_entropy(logits, inputs["replay_labels"])}


class DarkExperienceReplay(ExperienceReplay):
    """DER++ (Buzzega et al., arXiv 2004.07211): one batch replays logits, and another labels."""

    batches = 2

    def to_store(self, pixels: Tensor) -> Columns:
        logits = torch.cat([self.network(normalise(chunk)) for chunk in pixels.split(CHUNK_ROWS)])
        logits[:, self.classes.stop :] = torch.nan  # classes that were masked have no target
        return {"pixels": pixels, "logits": logits}

    def replay_losses(self, logits: Tensor, inputs: Inputs) -> Losses:
        for_logits, for_labels = logits.chunk(2)
        stored = self.seen(self.memory.columns["logits"][inputs["replay_rows"].chunk(2)[0]])
        known = ~stored.isnan()
        squared_error = ((for_logits - stored.nan_to_num()).square() * known).sum() / known.sum()
        cross_entropy = F.cross_entropy(for_labels, inputs["replay_labels"].chunk(2)[1])
        weights = self.preset.derpp
        return {
            "replay": weights.labels * cross_entropy,
            "stored logits": weights.logits * squared_error,
        }
