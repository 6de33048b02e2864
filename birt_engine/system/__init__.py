"""What differs among machines: their cores, memory, locks and NVIDIA drivers."""
