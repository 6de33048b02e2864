"""Muon (Jordan et al., 2024): momentum whose update to each weight matrix is orthogonalised.

torch's own takes no convolutions, and computes in bf16, which most CPUs only emulate.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
_ITERATIONS = 4
_QUINTIC = (3.4445, -4.775, 2.0315)
_ADAM_UPDATE_RMS = 0.2  # matching it lets both optimisers share one learning rate


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of (count, rows, columns) toward 1, by Newton–Schulz iterations."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    a, b, c = _QUINTIC
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=a)
    return matrices


class Muon(torch.optim.Optimizer):
    def __init__(
        self, matrices: Sequence[Tensor], lr: Tensor, weight_decay: float, dtype: torch.dtype
    ) -> None:
        """`dtype` is that of the orthogonalisation alone."""
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        self._dtype = dtype
        self._by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for weight in matrices:
            self._by_shape[weight.shape].append(weight)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for shape, weights in self._by_shape.items():
            gradients = torch.stack([w.grad for w in weights if w.grad is not None]).flatten(2)
            state = self.state[weights[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            nesterov = gradients.lerp_(state["momentum"].lerp_(gradients, 1 - MOMENTUM), MOMENTUM)
            scale = _ADAM_UPDATE_RMS * max(nesterov.shape[1:]) ** 0.5
            updates = orthogonalise(nesterov.to(self._dtype)).float() * (scale * group["lr"])
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(weights, updates.reshape(-1, *shape).unbind())
