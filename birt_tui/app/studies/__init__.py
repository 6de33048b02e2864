"""The queue, sweeps and comparisons of runs."""
