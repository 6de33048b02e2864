"""The data sets that a preset can name."""
