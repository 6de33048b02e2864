"""Data sets as uint8 tensors, cut into tasks, and their augmentation."""
