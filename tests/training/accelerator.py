"""torch's `meta` device made to play a GPU: as strict as one, and with real numbers.

Each meta storage has a shadow on the CPU, where its operations are really done. So a whole run
trains on it, and must give the CPU's figures.
"""

import sys
import threading
from contextlib import contextmanager
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from birt_engine.training import hardware
from birt_engine.training.loop.fit import Fit
from birt_engine.training.loop.graphs import StepRunner

META, CPU = torch.device("meta"), torch.device("cpu")
COPIES = {"_to_copy", "copy_"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}  # the host may hold the indices
# Their answer, or its shape, must come back from the device.
WAITS = {"_local_scalar_dense", "nonzero", "equal", "bincount", "masked_select", "_unique2"}
LACKING_ON_MPS = {"_linalg_eigh", "cholesky_solve"}
FAULTY_CHANNELS_LAST_ON_MPS = {"native_batch_norm", "max_pool2d_with_indices"}


class Accelerator(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self._shadows = WeakKeyDictionary()
        self.in_step = False  # where nothing may wait for the device
        self.in_graph = False  # the part of a step that may take nothing from the host

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        ends_on_device = (kwargs.get("device") or _device_of(tensors)) == META
        if not (ends_on_device or any(tensor.is_meta for tensor in tensors)):
            return func(*args, **kwargs)
        name = func.overloadpacket.__name__
        self._check(name, args, tensors, ends_on_device)
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        options = kwargs | {"device": CPU} if kwargs.get("device") else kwargs
        real_args, options = tree_map_only(Tensor, self._shadow, (args, options))
        result = func(*real_args, **options)
        if func._schema.is_mutable and isinstance(result, Tensor):
            return kwargs.get("out", args[0])
        return tree_map_only(Tensor, self._on_device, result) if ends_on_device else result

    def _check(self, name, args, tensors, ends_on_device):
        on_host = [tensor for tensor in tensors if tensor.is_cpu and tensor.ndim]
        if on_host:
            may_mix = name in COPIES or (name in INDEXING and args[0].is_meta)
            assert may_mix, f"{name} mixes the host's tensors with the device's"
            assert not self.in_graph, f"{name} takes a tensor from the host within a step"
        masks = name == "index" and any(i is not None and i.dtype == torch.bool for i in args[1])
        reads = name in WAITS or masks or not ends_on_device or (name == "copy_" and args[0].is_cpu)
        assert not (reads and self.in_step), f"{name} reads back from the device within a step"
        assert name not in LACKING_ON_MPS, f"torch 2.11 has no {name} for MPS"
        if name in FAULTY_CHANNELS_LAST_ON_MPS and args[0].is_mps:
            assert args[0].is_contiguous(), f"{name} gets channels last, which MPS gets wrong"

    def _shadow(self, tensor):
        if not tensor.is_meta:
            return tensor
        storage = self._shadows[tensor.untyped_storage()]
        layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        return torch.empty(0, dtype=tensor.dtype).set_(storage, *layout)

    def _on_device(self, real):
        assert real.dtype != torch.float64, "MPS has no float64"
        count = real.untyped_storage().nbytes() // real.element_size()
        whole = torch.empty(count, dtype=real.dtype, device=META)
        self._shadows[whole.untyped_storage()] = real.untyped_storage()
        return whole.as_strided(real.shape, real.stride(), real.storage_offset())


def _device_of(tensors):
    return META if any(tensor.is_meta for tensor in tensors) else CPU


class _ListsThroughTheHost(TorchFunctionMode):
    """torch would put a list straight on `meta`, where its numbers are lost."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func in (torch.tensor, torch.as_tensor) and kwargs.get("device") == META:
            return func(*args, **kwargs | {"device": CPU}).to(META)
        if func in (Tensor.__getitem__, Tensor.__setitem__):
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.tensor(p) if isinstance(p, list) else p for p in parts)
            values = (torch.as_tensor(value, dtype=args[0].dtype) for value in args[2:])
            args = args[0], index, *values
        return func(*args, **kwargs)


class _DeviceGenerator(torch.Generator):
    device = META


@contextmanager
def playing_a_gpu(monkeypatch):
    """Within this, every run trains on the accelerator."""
    accelerator, generator, autocast = Accelerator(), torch.Generator, torch.autocast.__init__
    step, run, run_thread, save = Fit.step, StepRunner.__call__, threading.Thread.run, torch.save

    def run_with_the_accelerator(thread):  # torch's modes hold only in the thread that enters them
        with accelerator, _ListsThroughTheHost():
            run_thread(thread)

    def watched(function, flag):
        def call(*arguments):
            setattr(accelerator, flag, True)
            try:
                return function(*arguments)
            finally:
                setattr(accelerator, flag, False)

        return call

    with monkeypatch.context() as patch, accelerator, _ListsThroughTheHost():
        patch.setattr(hardware, "pick_device", lambda _: META)
        patch.setattr(threading.Thread, "run", run_with_the_accelerator)
        patch.setattr(Fit, "step", watched(step, "in_step"))
        patch.setattr(StepRunner, "__call__", lambda s, f, i: run(s, watched(f, "in_graph"), i))
        # What torch refuses to do for `meta`, and would do for a GPU:
        patch.setattr(
            torch, "Generator", lambda d=CPU: (_DeviceGenerator if d == META else generator)()
        )
        patch.setattr(torch, "save", lambda s, f: save(tree_map_only(Tensor, Tensor.cpu, s), f))
        patch.setattr(torch.autocast, "__init__", lambda s, _, *a, **k: autocast(s, "cpu", *a, **k))
        patch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", id)
        yield accelerator
