"""Presets: their schema, where they live, and what they imply. Imports without torch."""
