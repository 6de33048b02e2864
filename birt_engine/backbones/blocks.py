"""The pre-norm transformer block of the networks that train from scratch, with attention noise."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from birt_engine.backbones import narrow_attention as narrow
from birt_engine.backbones.classifier import Classifier, Head
from birt_engine.config.schema.model import Model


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


@contextmanager
def evaluation_mode(module: nn.Module) -> Iterator[None]:
    """For a moment between two training steps."""
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode


def attention_weights(queries: Tensor, keys: Tensor) -> Tensor:
    """softmax(QKᵀ / √d), of (batch, heads, tokens, head size). There may be fewer queries."""
    scores: Tensor = queries * queries.shape[-1] ** -0.5 @ keys.mT
    return scores.softmax(dim=-1)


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
        is_fast = self.fast and not self.dropout.active
        if is_fast and queried == 1:
            attended = self._attend_from_first(tokens, noise)
        else:
            attended, values = self._attend(tokens, queried, is_fast)
            if noise is not None:
                # Eq. 5 as softmax(·)V + εV, which leaves the softmax to the fast path.
                disturbance = noise[:, :, :queried] @ values[len(tokens) - len(noise) :]
                attended = attended + under_zeros(disturbance, len(tokens))
        # With the rows of all images as one matrix, the product copies nothing.
        projected: Tensor = self.output(attended.transpose(1, 2).flatten(2).flatten(0, 1))
        return projected.view(tokens.shape[0], queried, tokens.shape[2])

    def _attend(self, tokens: Tensor, queried: int, is_fast: bool) -> tuple[Tensor, Tensor]:
        """What each head attends to, and its values: (batch, heads, tokens, head size)."""
        is_narrow = tokens.shape[2] <= self.heads * narrow.NARROW_HEAD
        if is_fast and is_narrow and tokens.is_cpu and len(tokens):
            projected = narrow.project(tokens, self.query, self.key_value, self.heads)
            return narrow.attend(projected)[:, :, :queried], narrow.values_of(projected)
        asking = tokens if queried == tokens.shape[1] else tokens[:, :queried]
        queries, keys, values = (
            projected.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for projected in (self.query(asking), *self.key_value(tokens).chunk(2, dim=2))
        )
        if is_fast and queries.is_cuda:
            return F.scaled_dot_product_attention(queries, keys, values), values
        return self.dropout(attention_weights(queries, keys)) @ values, values

    def _attend_from_first(self, tokens: Tensor, noise: Tensor | None) -> Tensor:
        """One query needs no token's key or value: q·(Kx) is (Kᵀq)·x, and Σ a(Vx) is V Σ ax.

        The keys' bias adds the same to every score, so it drops out.
        """
        to_keys, to_values = self.key_value.weight.unflatten(0, (2, self.heads, -1))
        queries = self.query(tokens[:, 0]).unflatten(1, (self.heads, -1))
        sought = torch.einsum("bhs,hsw->bhw", queries * queries.shape[2] ** -0.5, to_keys)
        attention = (sought @ tokens.mT).softmax(dim=2)  # (batch, heads, tokens)
        if noise is not None:
            attention = attention + under_zeros(noise[:, :, 0], tokens.shape[0])
        attended = torch.einsum("bhw,hsw->bhs", attention @ tokens, to_values)
        if self.key_value.bias is not None:
            bias = self.key_value.bias.view(2, self.heads, -1)[1]
            attended = attended + attention.sum(dim=2, keepdim=True) * bias  # not 1 under noise
        return attended[:, :, None]


def under_zeros(last_rows: Tensor, rows: int) -> Tensor:
    """Attention noise is for a batch's last rows, and the others get none."""
    return F.pad(last_rows, (0, 0) * (last_rows.ndim - 1) + (rows - len(last_rows), 0))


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

    def forward(
        self, tokens: Tensor, attention_noise: Tensor | None = None, all_tokens: bool = False
    ) -> Tensor:
        kept = tokens[:, :1] if self.class_token_only and not all_tokens else tokens
        attended = self.attention(self.attention_norm(tokens), kept.shape[1], attention_noise)
        tokens = kept + self.dropout(attended)
        output: Tensor = tokens + self.dropout(self.mlp(self.mlp_norm(tokens)))
        return output

    def class_attention(self, tokens: Tensor) -> Tensor:
        """How the class token attends: (batch, heads, tokens)."""
        attention, tokens = self.attention, self.attention_norm(tokens)
        projected = attention.query(tokens[:, :1]), attention.key_value(tokens).chunk(2, dim=2)[0]
        queries, keys = (
            each.unflatten(2, (attention.heads, -1)).transpose(1, 2) for each in projected
        )
        return attention_weights(queries, keys)[:, :, 0]


def new_classifier(model: Model, merger: nn.Module, tokens: int, classes: int) -> Classifier:
    """The blocks after g's, a layer norm and a linear head."""
    depth = model.blocks - model.encoder_blocks
    blocks = [Block(model, class_token_only=index == depth - 1) for index in range(depth)]
    head = Head(model.width, classes)
    return Classifier(
        merger, blocks, nn.LayerNorm(model.width), head, (model.heads, tokens, tokens)
    )
