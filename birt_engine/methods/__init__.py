"""BiRT and its baselines. Each is one small class that the single training loop calls."""

from birt_engine.methods.base import Method
from birt_engine.methods.baselines import DarkExperienceReplay, ExperienceReplay
from birt_engine.methods.birt import Birt

METHODS: dict[str, type[Method]] = {
    "birt": Birt,
    "naive": Method,
    "er": ExperienceReplay,
    "derpp": DarkExperienceReplay,
}
