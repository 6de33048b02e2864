"""All the protocols, one after another."""

from birt_engine.config.schema.data import Data
from birt_engine.data.tasks.protocols import blurry, few_shot, long_tail
from birt_engine.data.tasks.protocols.portions import Portions


def apply_protocols(portions: Portions, data: Data, class_names: list[str]) -> Portions:
    for protocol in (long_tail, few_shot, blurry):
        portions = protocol.apply(portions, data, class_names)
    return portions
