"""Presets: their keys and bounds in `schema`, and loading and editing them in `presets`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
