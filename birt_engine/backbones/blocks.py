"""The pre-norm transformer block, with BiRT's attention noise."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from birt_engine.backbones.attention import attention_weights, fast_attention
from birt_engine.settings.model import Model


class Dropout(nn.Module):
    """Dropout that can draw from a run's own generator, which torch's cannot."""

    def __init__(self, probability: float) -> None:
        super().__init__()
        self.keep = 1 - probability
        self.generator: torch.Generator | None = None

    @property
    def active(self) -> bool:
        return self.training and self.keep < 1

    def forward(self, values: Tensor) -> Tensor:
        if not self.active:
            return values
        kept = torch.empty_like(values).bernoulli_(self.keep, generator=self.generator)
        return values * kept / self.keep


@contextmanager
def training_mode(module: nn.Module, generator: torch.Generator) -> Iterator[None]:
    """Outside this, every module is in evaluation mode."""
    dropouts = [part for part in module.modules() if isinstance(part, Dropout)]
    module.train()
    for dropout in dropouts:
        dropout.generator = generator
    try:
        yield
    finally:
        module.eval()
        for dropout in dropouts:
            dropout.generator = None


class SelfAttention(nn.Module):
    def __init__(self, settings: Model) -> None:
        super().__init__()
        self.heads = settings.heads
        self.fast = settings.fast_attention
        self.query = nn.Linear(settings.width, settings.width, bias=settings.qkv_bias)
        self.key_value = nn.Linear(settings.width, 2 * settings.width, bias=settings.qkv_bias)
        self.output = nn.Linear(settings.width, settings.width)
        self.dropout = Dropout(settings.attention_dropout)

    def forward(self, tokens: Tensor, queried: int, noise: Tensor | None) -> Tensor:
        """The first `queried` tokens attend to all. `noise` is ε for the batch's last rows."""
        asking = tokens if queried == tokens.shape[1] else tokens[:, :queried]
        queries, keys, values = (
            projected.unflatten(2, (self.heads, -1)).transpose(1, 2)  # (batch, heads, tokens, size)
            for projected in (self.query(asking), *self.key_value(tokens).chunk(2, dim=2))
        )
        if self.fast and not self.dropout.active:
            attended = fast_attention(queries, keys, values)
        else:
            attended = self.dropout(attention_weights(queries, keys)) @ values
        if noise is not None:
            # Eq. 5 as softmax(·)V + εV, which leaves the softmax to the fast path.
            clean_rows = len(tokens) - len(noise)
            disturbance = noise[:, :, :queried] @ values[clean_rows:]
            attended = attended + F.pad(disturbance, (0, 0, 0, 0, 0, 0, clean_rows, 0))
        projected: Tensor = self.output(attended.transpose(1, 2).flatten(2))
        return projected


class Block(nn.Module):
    def __init__(self, settings: Model, class_token_only: bool = False) -> None:
        """With `class_token_only`, the other tokens are attended to but not computed further."""
        super().__init__()
        self.class_token_only = class_token_only
        self.attention_norm = nn.LayerNorm(settings.width)
        self.attention = SelfAttention(settings)
        self.mlp_norm = nn.LayerNorm(settings.width)
        self.mlp = nn.Sequential(
            nn.Linear(settings.width, settings.mlp_width),
            nn.GELU(),
            nn.Linear(settings.mlp_width, settings.width),
        )
        self.dropout = Dropout(settings.dropout)

    def forward(self, tokens: Tensor, attention_noise: Tensor | None = None) -> Tensor:
        kept = tokens[:, :1] if self.class_token_only else tokens
        attended = self.attention(self.attention_norm(tokens), kept.shape[1], attention_noise)
        tokens = kept + self.dropout(attended)
        output: Tensor = tokens + self.dropout(self.mlp(self.mlp_norm(tokens)))
        return output
