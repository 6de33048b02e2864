"""Recognises out-of-memory errors, and whether the host or the device ran out.

torch has an error class only for CUDA's allocator. The others raise a RuntimeError.
"""

import errno
import re
from typing import Literal

Memory = Literal["host", "device"]
_WORDS: dict[Memory, str] = {
    "host": r"DefaultCPUAllocator: (can't allocate|not enough) memory|std::bad_alloc"
    r"|bad allocation|Cannot allocate memory|CUDNN_STATUS_\w*HOST_ALLOCATION_FAILED",
    "device": r"(CUDA|HIP|MPS backend)( driver)?( error:)? out of memory"
    r"|CU(BLAS|DNN|SOLVER)_STATUS_\w*ALLOC(ATION)?_FAILED",
}
_REMEDIES: dict[Memory, str] = {
    "host": "Close other programs or give the job more, and resume",
    "device": "Free some and resume, resume with --device cpu",
}


def exhausted_memory(error: BaseException) -> Memory | None:
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return "host"
    if not isinstance(error, RuntimeError):
        return None
    by_class: Memory | None = "device" if type(error).__name__ == "OutOfMemoryError" else None
    return next((m for m, words in _WORDS.items() if re.search(words, str(error))), by_class)


def describe_out_of_memory(error: BaseException) -> str | None:
    if (memory := exhausted_memory(error)) is None:
        return None
    remedy = f"{_REMEDIES[memory]}, or start again with a lower training.batch_size."
    return f"Out of memory on the {memory}. {remedy} {error}".strip()
