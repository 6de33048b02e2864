"""Moved to `source`."""

from birt_engine.methods.source import place_of as place_of
