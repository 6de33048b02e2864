"""A fit's optimisers, with the gradients that they accumulate and the rate that they share."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from birt_engine.config.schema.training import Training
from birt_engine.training.hardware import Hardware
from birt_engine.training.loop.muon import Muon


def _is_hidden_matrix(name: str, weight: Tensor) -> bool:
    return weight.ndim > 1 and not name.endswith(("positions", "head.weight"))


def _is_attention(name: str) -> bool:
    """Whether it gives queries, keys or values."""
    return any(layer in name.split(".") for layer in ("qkv", "query", "key_value"))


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
        self, trained: nn.Module, settings: Training, hardware: Hardware, head_multiple: float = 1
    ) -> None:
        """The head learns at `head_multiple` times the rate."""
        # A tensor, so that a CUDA graph reads the current rate and not the one at its capture.
        self.rate = torch.zeros((), device=hardware.device)
        named = [(name, w) for name, w in trained.named_parameters() if w.requires_grad]
        self._weights = [weight for _, weight in named]
        self._gradients = [torch.zeros_like(weight) for weight in self._weights]
        groups: dict[tuple[bool, float], list[Tensor]] = defaultdict(list)
        for name, weight in named:
            takes_muon = settings.optimizer == "muon" and _is_hidden_matrix(name, weight)
            multiple = settings.attention_rate if _is_attention(name) else 1
            groups[takes_muon, head_multiple if "head" in name.split(".") else multiple].append(
                weight
            )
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
