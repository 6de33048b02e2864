"""A pretrained g, rearranged for speed on a CPU. It computes what `PretrainedEncoder` does.

- The layer scales, the norms' biases and attention's scale are folded into the matrices.
- The residual stream stays in fp32, since a few of DINOv2's channels are very large.
- Nothing is changed by a call, so threads may share it.
"""

from collections.abc import Callable, Iterable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from birt_engine.backbones.architecture import Precision
from birt_engine.backbones.cpu_linears import (
    FloatLinear,
    Int8Linear,
    Int8LinearAfterGelu,
    Int8LinearAfterSparseGelu,
    balancing_factors,
    has_avx512,
    has_bf16,
)
from birt_engine.backbones.pretrained import PretrainedEncoder
from birt_engine.backbones.pretrained_blocks import PretrainedBlock

Layer = Callable[[Tensor], Tensor]


def float_type(precision: Precision) -> torch.dtype:
    """Of the products that are not in int8: the patches', and attention's."""
    in_bf16 = precision == "bf16" or (precision == "int8" and has_bf16())
    return torch.bfloat16 if in_bf16 else torch.float32


class CpuEncoder:
    def __init__(
        self, encoder: PretrainedEncoder, blocks: Iterable["CpuBlock"], precision: Precision
    ) -> None:
        patches, self._dtype = encoder.patches, float_type(precision)
        self._patch_size = patches.kernel_size[0]
        self._patches = FloatLinear(
            patches.weight.flatten(1), torch.zeros(patches.out_channels), self._dtype, gelu=None
        )
        assert patches.bias is not None
        self._start = encoder.positions.clone()  # all that does not depend on the image
        self._start[0] += encoder.class_token[0, 0]
        self._start[1:] += patches.bias
        self._blocks = list(blocks)
        self._mean, self._std, self._merge = encoder.mean, encoder.std, encoder.merge

    def __call__(self, pixels: Tensor) -> Tensor:
        size, images = self._patch_size, (pixels.float() - self._mean) / self._std
        grid = images.to(self._dtype).unfold(2, size, size).unfold(3, size, size)
        patches = grid.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2)  # (batch, patches, 3·p·p)
        tokens = self._start.repeat(len(images), 1, 1)
        tokens[:, 1:] += self._patches(patches)
        for block in self._blocks:
            block.add_to(tokens)
        merged: Tensor = self._merge(tokens)
        return merged


class CpuBlock:
    @torch.no_grad()
    def __init__(self, block: PretrainedBlock, precision: Precision) -> None:
        self._heads, self._is_gated = block.heads, block.is_gated
        self._first_token = 1 if block.has_placeholder else 0
        self._is_int8, self._dtype = precision == "int8", float_type(precision)
        # With AVX2 alone, torch's usual kernel is a fifth quicker than oneDNN's on floats.
        linear: Callable[..., Layer] = partial(FloatLinear, plain=not has_avx512())
        if self._is_int8:
            linear = Int8Linear
        # An int8 product gives fp32, except where attention would at once round it to bf16.
        dtype = torch.float32 if self._is_int8 else self._dtype

        output, output_bias = _scaled(block.output, block.attention_scale)
        values, width = self._factors(output), len(output)
        self._output = linear(output * values, output_bias, dtype, gelu=None)

        queries, keys = torch.full((width,), (width // block.heads) ** -0.5), torch.ones(width)
        qkv = _scaled(block.qkv, torch.cat([queries, keys, 1 / values]))
        self._attention_norm, weight, bias = self._folded(block.attention_norm, *qkv)
        bias[width : 2 * width] = 0  # it would add the same to all of a query's scores
        self._qkv = linear(weight, bias, self._dtype, gelu=None)

        self._mlp_norm, weight, bias = self._folded(block.mlp_norm, block.up.weight, block.up.bias)
        # The two GELUs differ far less than int8 rounds, and oneDNN's tanh is slow on AVX2.
        gelu = "none" if self._is_int8 else block.gelu
        self._up = linear(weight, bias, dtype, gelu=None if block.is_gated else gelu)

        down = _scaled(block.down, block.mlp_scale)
        after_gelu = Int8LinearAfterSparseGelu if block.is_sparse else Int8LinearAfterGelu
        self._down: Layer = (
            after_gelu(*down)
            if self._is_int8 and not block.is_gated
            else linear(*down, dtype, gelu=None)
        )

    def add_to(self, tokens: Tensor) -> None:
        """`tokens` is (batch, tokens, width), in fp32."""
        tokens = tokens[:, self._first_token :]
        tokens += self._output(self._attend(self._qkv(self._attention_norm(tokens))))
        hidden = self._up(self._mlp_norm(tokens))
        if self._is_gated:
            gate, hidden = hidden.chunk(2, dim=-1)
            hidden = F.silu(gate) * hidden
        tokens += self._down(hidden)

    def _attend(self, projected: Tensor) -> Tensor:
        by_head = projected.unflatten(2, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        if self._dtype == torch.bfloat16 and has_bf16():  # torch's fused kernel is slower there
            queries, keys, values = by_head.contiguous()
            attended: Tensor = (queries @ keys.mT).softmax(dim=-1) @ values
        else:
            queries, keys, values = by_head.float()
            attended = F.scaled_dot_product_attention(queries, keys, values, scale=1.0)
        return attended.transpose(1, 2).flatten(2)

    def _factors(self, weight: Tensor, input_sizes: Tensor | None = None) -> Tensor:
        if self._is_int8:
            return balancing_factors(weight, input_sizes)
        return torch.ones(weight.shape[1])

    def _folded(
        self, norm: nn.LayerNorm, weight: Tensor, bias: Tensor
    ) -> tuple[Layer, Tensor, Tensor]:
        """A norm with no bias, and the weight and bias that the next layer then needs."""
        factors = self._factors(weight, norm.weight)
        gains = norm.weight / factors
        unbiased = partial(F.layer_norm, normalized_shape=gains.shape, weight=gains, eps=norm.eps)
        return unbiased, weight * factors, bias + weight @ norm.bias


def _scaled(linear: nn.Linear, scales: Tensor) -> tuple[Tensor, Tensor]:
    """The weight and bias of that layer, with its outputs multiplied by `scales`."""
    return linear.weight * scales[:, None], linear.bias * scales
