"""Frozen linear layers for a CPU, in fp32, bf16 or int8.

On x86, each lays out its weights once as oneDNN's kernels read them, where torch would do so at
every call. torch's own compiler emits these operators for frozen weights, but they are private, so
the package has an upper bound on torch.

A CPU without such a kernel rounds the same numbers in the same way, and multiplies them in fp32.
A model therefore makes the same kind of row on every machine.
"""

from typing import cast, get_args

import torch
import torch.nn.functional as F
from torch import Tensor

from birt_engine.backbones.architecture import Precision

Gelu = str | None  # the approximation of the GELU that follows a layer, if one does
_GELU_FLOOR = -0.171  # just below GELU's lowest value
_ROUNDER = 1.5 * 2**23  # added to a float, it leaves the nearest integer in the lowest bits
_TINY = 1e-12


def has_onednn() -> bool:
    """On x86, where it has been measured."""
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return bool(is_x86 and torch.backends.mkldnn.is_available())


def has_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


def has_bf16() -> bool:
    """Whether the CPU multiplies bf16 natively, and torch has not been held to AVX2."""
    return bool(has_avx512() and torch.cpu._is_avx512_bf16_supported())


def gains_by_int8() -> bool:
    """AMD's processors before Zen 2, which brought CLWB, multiply bytes slower than floats."""
    features = torch.cpu.get_capabilities()
    return has_onednn() and not (features.get("sse4a") and not features.get("clwb"))


def choose_precision(setting: str, device: torch.device) -> Precision:
    """What `model.encoder_precision` comes to for a pretrained g on this device."""
    if setting in get_args(Precision):
        return cast(Precision, setting)
    if setting == "fastest":
        if device.type == "cpu" and gains_by_int8():
            return "int8"
        if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
            return "bf16"
    return "bf16" if device.type == "cpu" and has_bf16() else "fp32"


class FloatLinear:
    def __init__(
        self, weight: Tensor, bias: Tensor, dtype: torch.dtype, gelu: Gelu, plain: bool = False
    ) -> None:
        """A `plain` one uses torch's usual kernel."""
        self._has_kernel = not plain and has_onednn() and (dtype == torch.float32 or has_bf16())
        lay_out = torch.ops.mkldnn._reorder_linear_weight if self._has_kernel else Tensor.float
        self._weight, self._bias, self._gelu = lay_out(weight.to(dtype)), bias.to(dtype), gelu

    def __call__(self, rows: Tensor) -> Tensor:
        rows = rows.to(self._bias.dtype)
        if not self._has_kernel:
            return _in_fp32(rows, self._weight, self._bias, self._gelu).to(rows.dtype)
        output: Tensor = torch.ops.mkldnn._linear_pointwise(
            rows, self._weight, self._bias, *_activation(self._gelu)
        )
        return output


class _Int8Weight:
    """With a scale for each output."""

    def __init__(self, weight: Tensor) -> None:
        # Without VNNI, a CPU adds each two neighbouring products in 16 bits. They cannot overflow
        # while the two weights sum to 128 at most, which costs far less than a whole bit.
        pairs = weight[:, :-1:2] + weight[:, 1::2]
        scales = torch.maximum(_peaks(weight), _peaks(pairs))[:, 0] / 127
        levels = (weight / scales[:, None]).round_()
        self._rounded = None if has_onednn() else levels * scales[:, None]
        if self._rounded is None:
            packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
            self._operands = packed, scales, torch.zeros(len(weight), dtype=torch.int64)
        self.sums = levels.sum(dim=1) * scales  # the product with an input of ones

    def times(
        self, levels: Tensor, step: float, bias: Tensor | None, dtype: torch.dtype, gelu: Gelu
    ) -> Tensor:
        """`levels` are floats of 0..255, plus `_ROUNDER`. oneDNN is fast on unsigned bytes only."""
        unsigned = levels.view(torch.int32).to(torch.uint8)
        if self._rounded is not None:
            return _in_fp32(step * unsigned, self._rounded, bias, gelu).to(dtype)
        output: Tensor = torch.ops.onednn.qlinear_pointwise(
            unsigned, step, 0, *self._operands, bias, 1.0, 0, dtype, *_activation(gelu)
        )
        return output


class Int8Linear:
    """Rounds its input to 256 levels over that input's own range, so give it one image at a time.

    It may overwrite the input.
    """

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype, gelu: Gelu) -> None:
        self._weight, self._bias, self._dtype, self._gelu = _Int8Weight(weight), bias, dtype, gelu

    def __call__(self, rows: Tensor) -> Tensor:
        rows = rows.float()
        low, high = map(float, rows.aminmax())
        step = (max(high, 0) - min(low, 0) + _TINY) / 254
        zero = round(max(-low, 0) / step, 0)  # the level that stands for 0
        levels = torch.add(_ROUNDER + zero, rows, alpha=1 / step, out=rows)
        bias = self._bias.sub(self._weight.sums, alpha=zero * step)
        return self._weight.times(levels, step, bias, self._dtype, self._gelu)


class Int8LinearAfterGelu:
    """A few tokens have far larger activations than the rest, so each token gets its own range.

    It overwrites the input.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._weight = _Int8Weight(weight)
        self._bias = bias + _GELU_FLOOR * self._weight.sums
        self._rounders = torch.full(weight.shape[1:], _ROUNDER)

    def __call__(self, rows: Tensor) -> Tensor:
        steps = rows.sub_(_GELU_FLOOR).amax(dim=-1, keepdim=True).div_(255)
        levels = torch.addcmul(self._rounders, rows, steps.reciprocal(), out=rows)
        products = self._weight.times(levels, 1.0, None, torch.float32, gelu=None)
        return torch.addcmul(self._bias, products, steps, out=products)


class Int8LinearAfterSparseGelu:
    """As `Int8LinearAfterGelu`, with a level for exactly 0.

    Where nearly all activations are 0, their rounding errors would otherwise all add up.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._weight, self._bias = _Int8Weight(weight), bias

    def __call__(self, rows: Tensor) -> Tensor:
        steps = (rows.amax(dim=-1, keepdim=True).clamp_(min=0) - _GELU_FLOOR) / 254
        zeros = (-_GELU_FLOOR / steps).ceil_()  # the level that stands for 0
        levels = torch.addcmul(_ROUNDER + zeros, rows, steps.reciprocal(), out=rows)
        products = self._weight.times(levels, 1.0, None, torch.float32, gelu=None)
        products.addcmul_(zeros, self._weight.sums, value=-1)
        return torch.addcmul(self._bias, products, steps, out=products)


def _in_fp32(rows: Tensor, weight: Tensor, bias: Tensor | None, gelu: Gelu) -> Tensor:
    output = F.linear(rows.float(), weight, None if bias is None else bias.float())
    return F.gelu(output, approximate=gelu) if gelu else output


def _activation(gelu: Gelu) -> tuple[str, list[float], str]:
    """As oneDNN's operators name it: the function, its arguments, and its approximation."""
    return ("gelu", [], gelu) if gelu else ("none", [], "")


def _peaks(rows: Tensor) -> Tensor:
    return rows.abs().amax(dim=-1, keepdim=True).clamp_(min=_TINY)


def balancing_factors(weight: Tensor, input_sizes: Tensor | None = None) -> Tensor:
    """What to divide each input channel by, and multiply its weights by, before rounding to int8.

    A few large channels would leave the others few levels. As in SmoothQuant (Xiao and others,
    2023), inputs and weights share that burden. Here the inputs' sizes are a layer norm's weights,
    so no image is needed.
    """
    sizes = _floored((weight / _peaks(weight)).square_().mean(dim=0).sqrt())
    return ((1 if input_sizes is None else _floored(input_sizes.abs())) / sizes).sqrt()


def _floored(sizes: Tensor) -> Tensor:
    return sizes + 0.05 * sizes.mean() + _TINY
