"""A frozen module's linear layers, laid out once as the CPU's matrix kernels read them.

torch would rearrange each weight at every call. These are the oneDNN operators that its own
compiler emits for frozen weights.
"""

import copy

import torch
from torch import Tensor, nn


class _PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.to(dtype))
        self._bias = linear.bias.to(dtype)

    def forward(self, rows: Tensor) -> Tensor:
        rows = rows.to(self._bias.dtype)
        output: Tensor = torch.ops.mkldnn._linear_pointwise(
            rows, self._weight, self._bias, "none", [], ""
        )
        return output


def can_pack(dtype: torch.dtype) -> bool:
    """On x86, where it has been measured."""
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    has_dtype = dtype == torch.float32 or torch.cpu._is_avx512_bf16_supported()
    return bool(is_x86 and has_dtype and torch.backends.mkldnn.is_available())


def packed(module: nn.Module, dtype: torch.dtype) -> nn.Module:
    """A copy for passes without gradients."""
    module = copy.deepcopy(module)
    for name, layer in list(module.named_modules()):
        if isinstance(layer, nn.Linear):
            module.set_submodule(name, _PackedLinear(layer, dtype))
    return module
