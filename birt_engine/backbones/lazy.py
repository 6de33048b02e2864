"""Bases for modules that can be subclassed before torch is loaded.

Methods and stems are listed, and presets are checked, without torch. A subclass of
`torch.nn.Module` would load it at once, so a subclass of these gets its real base only when it is
first instantiated.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Backbone", "Classifier", "Head", "Module", "Sequential"]

if TYPE_CHECKING:
    from torch.nn import Module, Sequential

    from birt_engine.backbones.backbone import Backbone
    from birt_engine.backbones.classifier import Classifier, Head
else:

    class Module:
        _real_base = ("torch.nn", "Module")

        def __new__(cls, *_arguments, **_options):
            return _empty_instance(cls)

        def __reduce__(self):
            """pickle finds a class by its name, and so only as it was declared."""
            return _empty_instance, (self._declared,), self.__getstate__()

    class Sequential(Module):
        _real_base = ("torch.nn", "Sequential")

    class Head(Module):
        _real_base = ("birt_engine.backbones.classifier", "Head")

    class Classifier(Module):
        _real_base = ("birt_engine.backbones.classifier", "Classifier")

    class Backbone(Module):
        _real_base = ("birt_engine.backbones.backbone", "Backbone")

    def _empty_instance(cls):
        return object.__new__(cls if hasattr(cls, "_declared") else _with_real_base(cls))

    @cache
    def _with_real_base(declared):
        module, name = declared._real_base
        bases = declared, getattr(import_module(module), name)
        members = {"_declared": declared, "__module__": declared.__module__}
        return type(declared.__name__, bases, members)
