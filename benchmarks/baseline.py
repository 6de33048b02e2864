"""BiRT as a first draft would have it: the yardstick for speed, and the oracle for the tests.

It shares no arithmetic with the engine: per-image transforms, explicit softmax attention on every
token, a forward pass for each term, a list as the buffer, and herding in a Python loop. Its weights
have the engine's names, so that either loads the other's.
"""

import copy
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision import transforms

from birt_engine import Preset
from birt_engine.config.schema.model import Model


class Attention(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.heads = model.heads
        self.query = nn.Linear(model.width, model.width, bias=model.qkv_bias)
        self.key_value = nn.Linear(model.width, 2 * model.width, bias=model.qkv_bias)
        self.output = nn.Linear(model.width, model.width)

    def forward(self, x: Tensor, epsilon: Tensor | None) -> Tensor:
        batch, tokens, width = x.shape
        q, k, v = (
            part.reshape(batch, tokens, self.heads, -1).transpose(1, 2)
            for part in (self.query(x), *self.key_value(x).split(width, dim=-1))
        )
        weights = torch.softmax(q @ k.transpose(2, 3) / math.sqrt(width / self.heads), dim=-1)
        if epsilon is not None:
            weights = weights + epsilon  # Eq. 5
        output: Tensor = self.output((weights @ v).transpose(1, 2).reshape(batch, tokens, width))
        return output


class Block(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.LayerNorm(model.width), nn.LayerNorm(model.width)
        self.attention = Attention(model)
        widen, narrow = (model.width, model.mlp_width), (model.mlp_width, model.width)
        self.mlp = nn.Sequential(nn.Linear(*widen), nn.GELU(), nn.Linear(*narrow))

    def forward(self, x: Tensor, epsilon: Tensor | None = None) -> Tensor:
        x = x + self.attention(self.attention_norm(x), epsilon)
        output: Tensor = x + self.mlp(self.mlp_norm(x))
        return output


class G(nn.Module):
    def __init__(self, model: Model, channels: int, side: int) -> None:
        super().__init__()
        patch, overlap = model.patch_size, model.patch_overlap
        self.patches = nn.Conv2d(channels, model.width, patch + 2 * overlap, patch, overlap)
        self.class_token = nn.Parameter(torch.zeros(model.width))
        self.positions = nn.Parameter(torch.zeros((side // patch) ** 2 + 1, model.width))
        self.blocks = nn.Sequential(*(Block(model) for _ in range(model.encoder_blocks)))

    def forward(self, images: Tensor) -> Tensor:
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = torch.cat([self.class_token.repeat(len(x), 1, 1), x], dim=1) + self.positions
        output: Tensor = self.blocks(x)
        return output


class Head(nn.Module):
    """f_w or f_s."""

    def __init__(self, model: Model, classes: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(model) for _ in range(model.encoder_blocks, model.blocks))
        self.norm = nn.LayerNorm(model.width)
        self.head = nn.Linear(model.width, classes)

    def forward(self, x: Tensor, epsilons: Tensor | None = None) -> Tensor:
        for index, block in enumerate(self.blocks):
            x = block(x, None if epsilons is None else epsilons[index])
        logits: Tensor = self.head(self.norm(x)[:, 0])
        return logits


@dataclass
class Replay:
    """A batch from the buffer, after label noise, with the draws of whichever others fired."""

    representations: Tensor
    labels: Tensor
    partners: Tensor | None = None
    shares: Tensor | None = None
    attention_noise: Tensor | None = None
    supervision_noise: Tensor | None = None


class FirstDraft:
    """A task after the first: g is frozen, and the buffer is in use."""

    def __init__(self, preset: Preset, channels: int, classes: int, device: torch.device) -> None:
        self.preset, self.device, side = preset, device, preset.data.image_size
        self.g = G(preset.model, channels, side).to(device).requires_grad_(False)
        self.f_w = Head(preset.model, classes).to(device)
        self.f_s = copy.deepcopy(self.f_w).requires_grad_(False)
        self.buffer: list[tuple[Tensor, int]] = []
        self.steps = 0
        training = preset.training
        self.optimizer = torch.optim.Adam(
            self.f_w.parameters(), training.learning_rate, weight_decay=training.weight_decay
        )
        self.transform = transforms.Compose(
            [
                transforms.ToTensor(),
                transforms.Resize((side, side)),
                transforms.RandomHorizontalFlip(),
                transforms.RandomResizedCrop(side, scale=(0.8, 1.0), ratio=(3 / 4, 4 / 3)),
                transforms.Normalize([0.5] * channels, [0.5] * channels),
            ]
        )

    def loss(self, x: Tensor, y: Tensor, replay: Replay, seen: int) -> Tensor:
        r, y_r = replay.representations, F.one_hot(replay.labels, seen).float()
        if replay.shares is not None:
            share = replay.shares[:, None]
            r = share[:, None] * r + (1 - share[:, None]) * r[replay.partners]  # Eq. 3
            y_r = share * y_r + (1 - share) * y_r[replay.partners]  # Eq. 4
        z = self.g(x)
        working_z, working_r = self.f_w(z)[:, :seen], self.f_w(r, replay.attention_noise)[:, :seen]
        semantic_z, semantic_r = self.f_s(z)[:, :seen], self.f_s(r)[:, :seen]
        if replay.supervision_noise is not None:
            semantic_r = semantic_r + replay.supervision_noise  # Eq. 7
        weights = self.preset.loss
        replay_entropy = -(y_r * working_r.log_softmax(dim=1)).sum(dim=1).mean()
        rehearsal = F.cross_entropy(working_z, y) + weights.replay * replay_entropy  # Eq. 2
        consistency = (  # Eq. 6
            weights.consistency_current * (working_z - semantic_z).norm(p=2, dim=1).mean()
            + weights.consistency_replay * (working_r - semantic_r).norm(p=2, dim=1).mean()
        )
        loss: Tensor = rehearsal + weights.consistency * consistency  # Eq. 8
        return loss

    def consolidate(self) -> None:
        gamma = self.preset.table("consolidation").decay
        for theta_s, theta_w in zip(self.f_s.parameters(), self.f_w.parameters(), strict=True):
            theta_s.data = gamma * theta_s.data + (1 - gamma) * theta_w.data  # Eq. 1

    def draw_replay(self, seen: int) -> Replay:
        noise, rows, device = self.preset.table("noise"), self.preset.replay_batch_size, self.device
        batch = random.choices(self.buffer, k=rows)
        labels = [label for _, label in batch]
        if random.random() < noise.label.probability:
            for row in random.sample(range(rows), int(noise.label.percent / 100 * rows)):
                labels[row] = random.randrange(seen)
        replay = Replay(torch.stack([r for r, _ in batch]), torch.tensor(labels, device=device))
        if random.random() < noise.representation.probability:
            a = noise.representation.concentration
            replay.partners = torch.randperm(rows, device=device)
            replay.shares = torch.tensor([random.betavariate(a, a) for _ in batch], device=device)
        if random.random() < noise.attention.probability:
            tokens = replay.representations.shape[1]
            shape = (len(self.f_w.blocks), rows, self.preset.model.heads, tokens, tokens)
            replay.attention_noise = noise.attention.std * torch.randn(shape, device=device)
        if random.random() < noise.supervision.probability:
            delta = noise.supervision.std * torch.randn(rows, seen, device=device)
            replay.supervision_noise = noise.supervision.mean + delta
        return replay

    def step(self, batch: Sequence[tuple[object, int]], seen: int) -> float:
        """`batch` holds (height, width, channels) arrays with their labels."""
        x = torch.stack([self.transform(image) for image, _ in batch]).to(self.device)
        y = torch.tensor([label for _, label in batch], device=self.device)
        loss = self.loss(x, y, self.draw_replay(seen), seen)
        (loss / self.preset.training.accumulation).backward()
        self.steps += 1
        if self.steps % self.preset.training.accumulation == 0:
            self.optimizer.step()
            self.optimizer.zero_grad()
        if random.random() < self.preset.table("consolidation").probability:
            self.consolidate()
        return loss.item()


def herd(features: Tensor, count: int) -> list[int]:
    """Algorithm 2, line by line."""
    mu = features.mean(dim=0)
    chosen: list[int] = []
    for k in range(1, min(count, len(features)) + 1):
        chosen_sum = features[chosen].sum(dim=0)
        distances = {
            x: float((mu - (features[x] + chosen_sum) / k).norm())
            for x in range(len(features))
            if x not in chosen
        }
        chosen.append(min(distances, key=distances.__getitem__))
    return chosen
