"""What differs among machines: their cores, locks, NVIDIA drivers and ways to run out of memory."""
