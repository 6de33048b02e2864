"""Moved."""

from birt_engine.models.parent import Parent as StoredVersion
from birt_engine.models.parent import coded_images

__all__ = ["StoredVersion", "coded_images"]
