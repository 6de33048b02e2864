"""Moved to models/execution.py."""

from birt_engine.models.execution import resume, train, train_new

__all__ = ["resume", "train", "train_new"]
