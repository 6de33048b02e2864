"""Run folders, their event logs, and the histories computed from them. Imports without torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
