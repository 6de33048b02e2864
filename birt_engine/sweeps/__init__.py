"""Sweeps: many runs from one preset, trained here or on Slurm. Imports without torch."""
