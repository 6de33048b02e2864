"""Data sets as images with labels, cut into tasks."""
