"""One file for each method, found by its name. Other packages add theirs as plug-ins.

These names are public, for plug-ins. None of them loads torch before it is used, so a method that
takes `torch`, `F` and `Module` from here is listed and validated without waiting for it.
"""

from typing import TYPE_CHECKING

from birt_engine.backbones.lazy import Classifier, Head, Module
from birt_engine.backbones.sizes import feature_width
from birt_engine.common.lazy import F, torch
from birt_engine.config.schema.section import Section
from birt_engine.methods.base import Draw, Inputs, Losses, Method

if TYPE_CHECKING:  # for annotations only
    from birt_engine.backbones.backbone import Backbone as Backbone
    from birt_engine.common.randomness import Generators as Generators
    from birt_engine.config.schema.common import CommonSettings as CommonSettings
    from birt_engine.config.schema.model import Model as Model

__all__ = [
    "Classifier",
    "Draw",
    "F",
    "Head",
    "Inputs",
    "Losses",
    "Method",
    "Module",
    "Section",
    "feature_width",
    "torch",
]
