"""Attention for narrow heads on a CPU, whose time goes to moving scores and not to multiplying.

- Tokens are the last axis, which gets vectorised. The projection is made in that layout.
- Scores exist only a cache-sized chunk at a time, and the backward pass makes them again.
- They are never normalised. A row of ones under V makes the product that gives the output give the
  softmax's denominator too, and in the backward pass subtract its correction term.
- They are in powers of two, and lose their maximum only when they would leave the safe range.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

NARROW_HEAD = 8  # the widest that gains
_CACHED_SCORES = 136_000  # floats, so that a chunk's scores stay in a core's L2 cache
_SAFE_SUM = 2.0**60  # between its inverse and it, float32 has room for the products that follow


def project(tokens: Tensor, query: nn.Linear, key_value: nn.Linear, heads: int) -> Tensor:
    """(the rows of Q, K, V and ones, heads, batch, tokens), with Q scaled."""
    width, weight = query.in_features, torch.cat([query.weight, key_value.weight])
    has_bias = query.bias is not None
    bias = torch.cat([query.bias, key_value.bias]) if has_bias else weight.new_zeros(3 * width)
    q, k, v = torch.column_stack([weight, bias]).unflatten(0, (3, heads, -1)).transpose(1, 2)
    ones = F.pad(weight.new_ones(1, heads, 1), (width, 0))  # no weights, and a bias of 1
    affine = torch.cat([q * (len(q) ** -0.5 / math.log(2)), k, v, ones]).flatten(0, 1)
    projected = torch.addmm(affine[:, -1:], affine[:, :-1], tokens.flatten(0, 1).T)
    return projected.view(-1, heads, *tokens.shape[:2])


def values_of(projected: Tensor) -> Tensor:
    """(batch, heads, tokens, head size)."""
    return projected[len(projected) // 3 * 2 : -1].permute(2, 1, 3, 0)


def attend(projected: Tensor) -> Tensor:
    """(batch, heads, tokens, head size), laid out so that joining the heads copies nothing."""
    attended: Tensor = _ChunkedAttention.apply(projected)
    return attended.permute(2, 0, 3, 1)


def _parts(projected: Tensor) -> list[Tensor]:
    """Q, K, and V with its ones: each (heads × batch, rows, tokens)."""
    size = len(projected) // 3
    return list(projected.flatten(1, 2).transpose(0, 1).split([size, size, size + 1], dim=1))


def _chunks(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    size = max(1, torch.get_num_threads() * _CACHED_SCORES // tensors[0].shape[2] ** 2)
    return zip(*(tensor.split(size) for tensor in tensors), strict=True)


def _exponentials(q: Tensor, keys: Tensor, shifted: bool) -> Tensor:
    scores = torch.bmm(keys, q)  # (chunk, keys, queries)
    return (scores.sub_(scores.amax(1, keepdim=True)) if shifted else scores).exp2_()


class _ChunkedAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor) -> Tensor:
        """Gives (heads, head size, batch, tokens)."""
        (q, k, v), (_, heads, batch, tokens) = _parts(projected), projected.shape
        sums = v.new_empty(v.shape)
        by_head = sums.unflatten(0, (heads, batch)).transpose(1, 2)
        denominators = by_head[:, -1:]
        for shifted in (False, True):
            ctx.shifted = shifted
            for q_, keys, v_, sums_ in _chunks(q, k.mT, v, sums):
                torch.bmm(v_, _exponentials(q_, keys, shifted), out=sums_)
            if denominators.amin() > 1 / _SAFE_SUM and denominators.amax() < _SAFE_SUM:
                break
        output = q.new_empty(heads, q.shape[1], batch, tokens)
        torch.div(by_head[:, :-1], denominators, out=output)
        ctx.save_for_backward(projected, output, denominators)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        projected, output, denominators = ctx.saved_tensors
        q, k, v = _parts(projected)
        d_sums = v.new_empty(v.shape)
        by_head = d_sums.unflatten(0, projected.shape[1:3]).transpose(1, 2)
        torch.div(gradients[0], denominators, out=by_head[:, :-1])
        by_head[:, -1] = -(by_head[:, :-1] * output).sum(1)
        dq, dk, dv = q.new_empty(3, *q.shape)
        for q_, k_, v_, d_sums_, dq_, dk_, dv_ in _chunks(q, k, v, d_sums, dq, dk, dv):
            scores = _exponentials(q_, k_.mT, ctx.shifted)
            torch.bmm(d_sums_[:, :-1], scores.mT, out=dv_)
            d_scores = torch.bmm(v_.mT, d_sums_).mul_(scores)
            torch.bmm(k_, d_scores, out=dq_)
            torch.bmm(q_, d_scores.mT, out=dk_)
        d_projected = torch.empty_like(projected)
        to_q, to_k, to_v = _parts(d_projected)
        torch.mul(dq, math.log(2), out=to_q)
        torch.mul(dk, math.log(2), out=to_k)
        to_v[:, :-1], to_v[:, -1] = dv, 0
        return d_projected
