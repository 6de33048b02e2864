"""A fit's optimisers, with the gradients that they accumulate and the rate that they share."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from birt_engine.config.schema.training import Training
from birt_engine.training.hardware import Hardware

MOMENTUM = 0.9
_ATTENTION = {"qkv", "query", "key_value"}  # the layers that give queries, keys or values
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


class Muon(Optimizer):
    """Momentum whose update to each weight matrix is orthogonalised (Jordan and others, 2024).

    torch's own takes no convolutions, and computes in bf16, which most CPUs only emulate.
    """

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


def _is_hidden_matrix(name: str, weight: Tensor) -> bool:
    return weight.ndim > 1 and not name.endswith(("positions", "head.weight"))


def _adam(weights: list[Tensor], rate: Tensor, settings: Training, hardware: Hardware) -> Optimizer:
    adam = torch.optim.Adam if settings.optimizer == "adam" else torch.optim.AdamW
    return adam(
        weights,
        lr=rate,
        weight_decay=settings.weight_decay,
        fused=True,  # the other forms read the rate back from the device for every weight
        capturable=hardware.graphs,
    )


def _muon(weights: list[Tensor], rate: Tensor, settings: Training, hardware: Hardware) -> Optimizer:
    dtype = torch.bfloat16 if hardware.bf16 else torch.float32
    return Muon(weights, rate, settings.weight_decay, dtype)


class Optimizers:
    def __init__(
        self,
        trained: nn.Module,
        settings: Training,
        hardware: Hardware,
        rate_multiple: Callable[[str], float] = lambda name: 1,
    ) -> None:
        """Each weight learns at the multiple of `rate` that `rate_multiple` gives for its name."""
        # A tensor, so that a CUDA graph reads the current rate and not the one at its capture.
        self.rate = torch.zeros((), device=hardware.device)
        self._max_gradient_norm = settings.max_gradient_norm
        named = [(name, w) for name, w in trained.named_parameters() if w.requires_grad]
        self._weights = [weight for _, weight in named]
        self._gradients = [torch.zeros_like(weight) for weight in self._weights]
        groups: dict[tuple[bool, float], list[Tensor]] = defaultdict(list)
        for name, weight in named:
            takes_muon = settings.optimizer == "muon" and _is_hidden_matrix(name, weight)
            attends = not _ATTENTION.isdisjoint(name.split("."))
            multiple = rate_multiple(name) * (settings.attention_rate if attends else 1)
            groups[takes_muon, multiple].append(weight)
        self._optimizers: list[Optimizer] = []
        self._rates: list[tuple[Tensor, float]] = []  # each optimiser's, and its multiple of `rate`
        for (takes_muon, multiple), weights in sorted(groups.items()):
            self._rates.append((rate := torch.zeros_like(self.rate), multiple))
            build = _muon if takes_muon else _adam
            self._optimizers.append(build(weights, rate, settings, hardware))

    @contextmanager
    def attached(self) -> Iterator[None]:
        """The gradients keep their addresses throughout, as CUDA graphs need."""
        for weight, gradient in zip(self._weights, self._gradients, strict=True):
            weight.grad = gradient
        try:
            yield
        finally:
            for weight in self._weights:
                weight.grad = None

    def accumulate(self, loss: Tensor) -> None:
        """A weight that this step's loss does not depend on gets a gradient of zero."""
        gradients = torch.autograd.grad(loss, self._weights, materialize_grads=True)
        torch._foreach_add_(self._gradients, gradients)

    def update(self) -> None:
        if self._max_gradient_norm:
            nn.utils.clip_grad_norm_(self._weights, self._max_gradient_norm)
        for optimizer, (rate, multiple) in zip(self._optimizers, self._rates, strict=True):
            torch.mul(self.rate, multiple, out=rate)
            optimizer.step()
        torch._foreach_zero_(self._gradients)

    def state_dict(self) -> dict[str, Any]:
        moments = [optimizer.state_dict()["state"] for optimizer in self._optimizers]
        return {"moments": moments, "gradients": self._gradients}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        parts = zip(self._optimizers, self._rates, state["moments"], strict=True)
        for optimizer, (rate, _), moments in parts:
            # The options stay this device's, whichever device saved the moments.
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
            optimizer.param_groups[0]["lr"] = rate
        for gradient, saved in zip(self._gradients, state["gradients"], strict=True):
            gradient.copy_(saved)
