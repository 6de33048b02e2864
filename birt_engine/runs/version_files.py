"""Moved."""

from birt_engine.runs.saved_files import BASE_FILE, FEATURES

__all__ = ["BASE_FILE", "FEATURES"]
