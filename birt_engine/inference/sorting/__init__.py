"""Unlabelled photos: ranking and grouping them, copying them by class, and labelling them."""
