"""Errors, files, text and random numbers, and the machine's cores, memory and locks."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
