"""Codecs, which compress stored representations. Each is a file, found by its name."""

from importlib import import_module

from birt_engine.config.schema.memory import CODEC_FILES, Memory
from birt_engine.memory.codecs.base import Codec
from birt_engine.memory.codecs.half import HalfPrecision

__all__ = ["Codec", "HalfPrecision", "codec_for"]


def codec_for(settings: Memory) -> Codec:
    """An instance of the one codec that the file named by `memory.codec` defines."""
    module = import_module(f"{__name__}.{CODEC_FILES[settings.codec]}")
    codecs: list[type[Codec]] = [Codec, *Codec.__subclasses__()]
    return next(codec for codec in codecs if codec.__module__ == module.__name__)(settings)
