"""f: from representations to logits, through a head that can grow."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CHUNK_ROWS = 128  # rows in a forward pass that takes no gradient


class Head(nn.Linear):
    """From features to logits. A method's own head is a subclass."""

    starts_at_means = False  # whether a new class is first pointed at its features' mean
    per_class: tuple[str, ...] = ("weight", "bias")  # the tensors that have a row for each class
    encoders = 1  # whose answers it blends

    def logits_by_encoder(self, features: Tensor) -> tuple[Tensor, ...]:
        return (self(features),)

    def grow(self, classes: int) -> None:
        """New classes start at zero."""
        more, self.out_features = classes - self.out_features, classes
        self._change_rows(lambda old: F.pad(old, (0, 0) * (old.ndim - 1) + (0, more)))

    def regroup(self, sources: Sequence[Sequence[int]]) -> None:
        """Each class becomes the mean of these old classes, or zero if it has none."""
        self.out_features = len(sources)
        groups = [torch.tensor(each, dtype=torch.int64) for each in sources]
        self._change_rows(
            lambda old: torch.stack([old[g].sum(dim=0) / max(len(g), 1) for g in groups])
        )

    def _change_rows(self, change: Callable[[Tensor], Tensor]) -> None:
        for name in self.per_class:
            if isinstance(old := getattr(self, name), nn.Parameter):
                setattr(self, name, nn.Parameter(change(old.detach()), old.requires_grad))
            elif old is not None:
                setattr(self, name, change(old))

    def familiarity(self, features: Tensor) -> Tensor:
        """For each row, the cosine to the nearest class. It is low for an unknown image."""
        return (F.normalize(features) @ F.normalize(self.weight).T).amax(dim=1)

    @torch.no_grad()
    def point_at(self, classes: Sequence[int], directions: Tensor) -> None:
        """Score these classes by the features' product with a direction each."""
        self.weight[list(classes)] = directions.to(self.weight.dtype)
        if self.bias is not None:
            self.bias[list(classes)] = 0


class Classifier(nn.Module):
    def __init__(
        self,
        merger: nn.Module,
        blocks: Sequence[nn.Module],
        norm: nn.Module,
        head: Head,
        attention: tuple[int, int, int],
    ) -> None:
        """`merger` comes before the blocks, whose `attention` is (heads, queries, keys)."""
        super().__init__()
        self.merger = merger
        self.blocks = nn.ModuleList(blocks)
        self.norm = norm
        self.head = head
        self.attention_size = attention

    def attention_shape(self, rows: int) -> tuple[int, ...]:
        """Of attention noise: (blocks, the batch's last rows, heads, queries, keys)."""
        return len(self.blocks), rows, *self.attention_size

    def features(self, tokens: Tensor, attention_noise: Tensor | None = None) -> Tensor:
        tokens = self.merger(tokens)
        for index, block in enumerate(self.blocks):
            tokens = block(tokens, None if attention_noise is None else attention_noise[index])
        features: Tensor = self.norm(tokens[:, 0])
        return features

    def all_tokens(self, tokens: Tensor) -> Tensor:
        """As `features`, but of every token: (rows, tokens, width)."""
        tokens = self.merger(tokens)
        for block in self.blocks:
            tokens = block(tokens, None, True)
        outputs: Tensor = self.norm(tokens)
        return outputs

    def forward(self, tokens: Tensor, attention_noise: Tensor | None = None) -> Tensor:
        logits: Tensor = self.head(self.features(tokens, attention_noise))
        return logits.float()

    def class_attention(self, tokens: Tensor) -> Tensor:
        """How the class token attends to the others in the last block: (rows, heads, tokens)."""
        tokens = self.merger(tokens)
        for block in self.blocks[:-1]:
            tokens = block(tokens)
        last: Any = self.blocks[-1]
        attention: Tensor = last.class_attention(tokens)
        return attention[:, :, 1:]

    def in_chunks(self, tokens: Tensor) -> Tensor:
        """The logits of any number of stored rows."""
        return torch.cat([self(chunk.float()) for chunk in tokens.split(CHUNK_ROWS)])

    def features_in_chunks(self, tokens: Tensor) -> Tensor:
        return torch.cat([self.features(c.float()).float() for c in tokens.split(CHUNK_ROWS)])
