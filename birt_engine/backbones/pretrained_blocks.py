"""The blocks of every pretrained network.

Merged tokens have one more channel than the block's width: the log of each one's size. It is added
to their attention scores, and passed on unchanged.

The first token is the class token. A network that has none keeps a placeholder there, which no
block reads, so that all rows are laid out alike.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from birt_engine.backbones.architecture import Architecture
from birt_engine.backbones.blocks import under_zeros


class _UnfilledLinear(nn.Linear):
    def reset_parameters(self) -> None:
        """A checkpoint fills it. Drawing random weights first would take a second for a ViT-B."""


class PretrainedBlock(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        width, self.heads, self.is_gated = shape.width, shape.heads, shape.gated_mlp
        self.gelu = "tanh" if shape.gelu == "tanh" else "none"  # as torch names its approximation
        self.has_placeholder, self.is_sparse = shape.pooling == "attention", shape.sparse_mlp
        self.attention_norm = nn.LayerNorm(width, shape.epsilon)
        self.qkv = _UnfilledLinear(width, 3 * width)
        self.output = _UnfilledLinear(width, width)
        self.attention_scale = nn.Parameter(torch.ones(width))
        self.mlp_norm = nn.LayerNorm(width, shape.epsilon)
        self.up = _UnfilledLinear(width, shape.mlp_width * (2 if self.is_gated else 1))
        self.down = _UnfilledLinear(shape.mlp_width, width)
        self.mlp_scale = nn.Parameter(torch.ones(width))

    def forward(
        self, tokens: Tensor, attention_noise: Tensor | None = None, all_tokens: bool = True
    ) -> Tensor:
        """`attention_noise` is ε of Eq. 5 for the batch's last rows. It gives all tokens."""
        if not self.has_placeholder:
            return self._transform(tokens, attention_noise)
        noise = None if attention_noise is None else attention_noise[:, :, 1:, 1:]
        return torch.cat([tokens[:, :1], self._transform(tokens[:, 1:], noise)], dim=1)

    def _transform(self, tokens: Tensor, attention_noise: Tensor | None) -> Tensor:
        tokens, log_sizes = self._split_sizes(tokens)
        projected = self.qkv(self.attention_norm(tokens)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)  # (batch, heads, tokens, size)
        bias = None if log_sizes is None else log_sizes.mT[:, None].contiguous()
        attended = F.scaled_dot_product_attention(queries, keys, values, bias)
        if attention_noise is not None:
            disturbance = attention_noise @ values[len(tokens) - len(attention_noise) :]
            attended = attended + under_zeros(disturbance, len(tokens))
        tokens = self._finish(tokens, attended.transpose(1, 2).flatten(2))
        return tokens if log_sizes is None else torch.cat([tokens, log_sizes], dim=2)

    def _split_sizes(self, tokens: Tensor) -> tuple[Tensor, Tensor | None]:
        """The tokens proper, and their log sizes, (batch, tokens, 1), if they are merged."""
        if tokens.shape[2] == len(self.attention_scale):
            return tokens, None
        return tokens[:, :, :-1], tokens[:, :, -1:]

    def _finish(self, tokens: Tensor, attended: Tensor) -> Tensor:
        tokens = tokens + self.output(attended) * self.attention_scale
        hidden = self.up(self.mlp_norm(tokens))
        if self.is_gated:
            gate, hidden = hidden.chunk(2, dim=-1)
            hidden = F.silu(gate) * hidden
        else:
            hidden = F.gelu(hidden, approximate=self.gelu)
        output: Tensor = tokens + self.down(hidden) * self.mlp_scale
        return output


class LastBlock(PretrainedBlock):
    """Only the class token goes on, and one query needs no token's key or value.

    The query is taken back through the keys' weights, and the values' weights are applied after
    the tokens are averaged. The layer norm moves there too, so the tokens are only ever read.
    That is the same sum, in about a sixtieth of the multiplications.
    """

    def forward(
        self, tokens: Tensor, attention_noise: Tensor | None = None, all_tokens: bool = False
    ) -> Tensor:
        if all_tokens:
            return super().forward(tokens, attention_noise)
        return self._pool(tokens, attention_noise, residual=tokens[:, 0, : len(self.mlp_scale)])

    def _pool(self, tokens: Tensor, attention_noise: Tensor | None, residual: Tensor) -> Tensor:
        tokens, log_sizes = self._split_sizes(tokens)
        norm, scales = self.attention_norm, self._inverse_deviations(tokens)
        attention = self._attention(tokens, scales, log_sizes)
        if attention_noise is not None:
            attention = attention + under_zeros(attention_noise[:, :, 0], len(tokens))
        total = attention.sum(dim=2, keepdim=True)  # not 1 under noise
        averaged = _centred(attention * scales @ tokens) * norm.weight + total * norm.bias
        weights, biases = self._by_head()
        attended = torch.einsum("bhw,hsw->bhs", averaged, weights[2]) + total * biases[2]
        return self._finish(residual, attended.flatten(1))[:, None]

    def class_attention(self, tokens: Tensor) -> Tensor:
        """(batch, heads, tokens)."""
        tokens, log_sizes = self._split_sizes(tokens)
        return self._attention(tokens, self._inverse_deviations(tokens), log_sizes)

    def _asking(self, tokens: Tensor) -> Tensor:
        """What each row's query is made from."""
        class_tokens: Tensor = self.attention_norm(tokens[:, 0])
        return class_tokens

    def _inverse_deviations(self, tokens: Tensor) -> Tensor:
        """(batch, 1, tokens). torch's own variance takes several times as long."""
        squares: Tensor = torch.linalg.vector_norm(tokens, dim=2).square() / tokens.shape[2]
        variances = (squares - tokens.mean(dim=2).square()).clamp(min=0)
        return (variances + self.attention_norm.eps).rsqrt()[:, None]

    def _by_head(self) -> tuple[Tensor, Tensor]:
        """Of queries, keys and values: (3, heads, size, width) and (3, heads, size)."""
        split = (3, self.heads, -1)
        return self.qkv.weight.unflatten(0, split), self.qkv.bias.unflatten(0, split)

    def _attention(self, tokens: Tensor, scales: Tensor, log_sizes: Tensor | None) -> Tensor:
        """The keys' and the norm's biases add the same to every score, so they drop out."""
        norm, (weights, biases) = self.attention_norm, self._by_head()
        queries = torch.einsum("bw,hsw->bhs", self._asking(tokens), weights[0]) + biases[0]
        sought = _centred(torch.einsum("bhs,hsw->bhw", queries, weights[1]) * norm.weight)
        scores: Tensor = sought * queries.shape[2] ** -0.5 @ tokens.mT * scales
        return (scores if log_sizes is None else scores + log_sizes.mT).softmax(dim=2)


class AttentionPooling(LastBlock):
    """A learnt probe asks in place of a class token, and nothing goes around the attention."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__(shape)
        self.probe = nn.Parameter(torch.zeros(1, 1, shape.width))

    def forward(
        self, tokens: Tensor, attention_noise: Tensor | None = None, all_tokens: bool = False
    ) -> Tensor:
        noise = None if attention_noise is None else attention_noise[..., 1:]
        pooled = self._pool(tokens[:, 1:], noise, residual=tokens.new_zeros(()))
        if not all_tokens:
            return pooled
        return torch.cat([pooled, self.attention_norm(self._split_sizes(tokens[:, 1:])[0])], dim=1)

    def class_attention(self, tokens: Tensor) -> Tensor:
        return F.pad(super().class_attention(tokens[:, 1:]), (1, 0))

    def _asking(self, tokens: Tensor) -> Tensor:
        return self.probe[0].expand(tokens.shape[0], -1)


def _centred(vectors: Tensor) -> Tensor:
    return vectors - vectors.mean(dim=2, keepdim=True)
