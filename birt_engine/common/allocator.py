"""Tells the memory allocator to keep what one training step frees for the next step."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # their numbers in malloc.h


def keep_freed_memory() -> None:
    """glibc would hand a step's tensors back to the kernel, and fault each page in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 2**25)  # the most that it would reach by itself
        mallopt(_TRIM_THRESHOLD, 2**28)
