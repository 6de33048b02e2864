"""softmax(QKᵀ / √d) V in three ways that agree up to rounding, and the choice among them.

All take (batch, heads, tokens, head size). There may be fewer queries than keys.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# Up to this head size a CPU spends its time moving scores, not multiplying.
_NARROW_HEAD = 8
_CACHED_SCORES = 200_000  # floats, so that a chunk's scores stay in a core's L2 cache


def attention_weights(queries: Tensor, keys: Tensor) -> Tensor:
    scores: Tensor = queries * queries.shape[-1] ** -0.5 @ keys.mT
    return scores.softmax(dim=-1)


def fast_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    if queries.is_cuda:
        return F.scaled_dot_product_attention(queries, keys, values)
    if queries.is_cpu and queries.shape[-1] <= _NARROW_HEAD:
        attended: Tensor = _ChunkedAttention.apply(queries, keys, values)
        return attended
    return attention_weights(queries, keys) @ values


def _tokens_last(tensor: Tensor) -> Tensor:
    """(batch × heads, head size, tokens): the long axis is the one that gets vectorised."""
    return tensor.mT.flatten(0, 1).contiguous()


class _ChunkedAttention(torch.autograd.Function):
    """Attention for narrow heads on a CPU, a cache-sized chunk of heads at a time.

    The scores are never normalised. A row of ones under V makes the product that gives the output
    give the softmax's denominator too, and in the backward pass subtract its correction term.
    """

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        ctx.scale, ctx.heads = queries.shape[-1] ** -0.5, queries.shape[:2]
        q, k, v = map(_tokens_last, (queries * ctx.scale, keys, values))
        v = F.pad(v, (0, 0, 0, 1), value=1)
        ctx.chunk = max(1, torch.get_num_threads() * _CACHED_SCORES // (q.shape[2] * k.shape[2]))
        sums = q.new_empty(len(q), v.shape[1], q.shape[2])
        exponentials = []
        for q_, k_, v_, sums_ in zip(*(t.split(ctx.chunk) for t in (q, k, v, sums)), strict=True):
            scores = torch.bmm(k_.mT, q_)  # (chunk, keys, queries)
            torch.bmm(v_, scores.sub_(scores.amax(1, keepdim=True)).exp_(), out=sums_)
            if any(ctx.needs_input_grad):
                exponentials.append(scores)
        denominators = sums[:, -1:]
        output = sums[:, :-1] / denominators
        ctx.save_for_backward(q, k, v, output, denominators, *exponentials)
        attended: Tensor = output.unflatten(0, ctx.heads).mT
        return attended

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        q, k, v, output, denominators, *exponentials = ctx.saved_tensors
        d_sums = _tokens_last(gradients[0]) / denominators
        d_all = torch.cat([d_sums, -(d_sums * output).sum(1, keepdim=True)], dim=1)
        dq, dk, dv = torch.empty_like(q), torch.empty_like(k), torch.empty_like(k)
        chunks = (t.split(ctx.chunk) for t in (q, k, v, d_sums, d_all, dq, dk, dv))
        for scores, q_, k_, v_, d_sums_, d_all_, dq_, dk_, dv_ in zip(
            exponentials, *chunks, strict=True
        ):
            torch.bmm(d_sums_, scores.mT, out=dv_)
            d_scores = torch.bmm(v_.mT, d_all_).mul_(scores)
            torch.bmm(k_, d_scores, out=dq_)
            torch.bmm(q_, d_scores.mT, out=dk_)
        return tuple(d.unflatten(0, ctx.heads).mT for d in (dq * ctx.scale, dk, dv))
