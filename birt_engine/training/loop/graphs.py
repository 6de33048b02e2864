"""Running a step on the device: directly, or on CUDA as a replayed graph.

These models are small enough that launching kernels takes longer than running them. A noise that
fires adds inputs to the step, so each combination of inputs and shapes gets a graph of its own.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from birt_engine.methods.base import Inputs
from birt_engine.training.hardware import Hardware

Step = Callable[[Inputs], Tensor]
_DIRECT_CALLS = 1  # before a capture, so that libraries and the optimiser have set themselves up


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Inputs
    output: Tensor


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class StepRunner:
    """Calls steps that have side effects, such as on gradients, exactly once for each call."""

    def __init__(self, hardware: Hardware, generator: torch.Generator) -> None:
        """`generator` is the only one that the steps draw from."""
        self._hardware = hardware
        self._generator = generator
        self._calls: Counter[Hashable] = Counter()
        self._captured: dict[Hashable, _Captured] = {}

    def __call__(self, step: Step, inputs: Inputs) -> Tensor:
        if not self._hardware.graphs:
            return step(self._on_device(inputs))
        signature = (step.__name__, *((name, tensor.shape) for name, tensor in inputs.items()))
        self._calls[signature] += 1
        if self._calls[signature] <= _DIRECT_CALLS:
            return self._warm_up(step, self._on_device(inputs))
        if signature not in self._captured:
            self._captured[signature] = self._capture(step, inputs)
        captured = self._captured[signature]
        for name, tensor in inputs.items():
            captured.inputs[name].copy_(_pinned(tensor), non_blocking=True)
        captured.graph.replay()
        return captured.output.clone()  # the graphs share memory, so the next may overwrite it

    def _on_device(self, inputs: Inputs) -> Inputs:
        device = self._hardware.device
        if device.type == "cuda":
            return {name: _pinned(t).to(device, non_blocking=True) for name, t in inputs.items()}
        return {name: tensor.to(device) for name, tensor in inputs.items()}

    def _warm_up(self, step: Step, inputs: Inputs) -> Tensor:
        stream = _capture_stream(self._hardware.device)
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            output = step(inputs)
        torch.cuda.current_stream().wait_stream(stream)
        return output.clone()

    def _capture(self, step: Step, inputs: Inputs) -> _Captured:
        device = self._hardware.device
        slots = {name: torch.empty_like(tensor, device=device) for name, tensor in inputs.items()}
        pool = next((earlier.graph.pool() for earlier in self._captured.values()), None)
        graph = torch.cuda.CUDAGraph()
        if torch.__version__ < "2.14.dev0":  # later ones find it themselves, and warn of this call
            graph.register_generator_state(self._generator)
        stream = _capture_stream(device)
        with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
            output = step(slots)
        return _Captured(graph, slots, output)

    def release(self) -> None:
        """Free the graphs now: the garbage collector might do it in the middle of a capture."""
        self._captured.clear()


def _pinned(tensor: Tensor) -> Tensor:
    """Only a copy from pinned memory leaves the host free to run ahead."""
    return tensor.pin_memory() if tensor.is_cpu else tensor
