"""Measurements of speed and memory. `make bench` and `make gpu-check` run them."""
