import errno

import pytest
import torch

from birt_engine.common.out_of_memory import exhausted_memory


@pytest.mark.parametrize(
    ("error", "memory"),
    [
        (MemoryError(), "host"),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), "host"),
        (RuntimeError("[enforce fail] DefaultCPUAllocator: not enough memory: you tried"), "host"),
        (torch.OutOfMemoryError("DefaultCPUAllocator: can't allocate memory: you tried"), "host"),
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"), "device"),
        (RuntimeError("CUDA error: out of memory"), "device"),
        (RuntimeError("CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), "device"),
        (RuntimeError("MPS backend out of memory (MPS allocated: 5.56 GB"), "device"),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), None),
        (OSError(errno.ENOSPC, "No space left on device"), None),
        (ValueError("a class named CUDA out of memory"), None),
    ],
)
def test_whose_memory_ran_out(error, memory):
    assert exhausted_memory(error) == memory
