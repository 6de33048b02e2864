"""The built-in presets and sweeps, as package data."""
