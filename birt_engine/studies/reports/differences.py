"""These have moved to birt_engine.config.presets."""

from birt_engine.config.presets.fields import deciding_settings, is_deciding
from birt_engine.config.presets.toml_text import describe_settings

__all__ = ["deciding_settings", "describe_settings", "is_deciding"]
