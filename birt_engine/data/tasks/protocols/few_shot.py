"""Few-shot increments (Tao and others, 2020): a full first task, then a few images of a class."""

from birt_engine.config.schema.data import Data
from birt_engine.data.tasks.protocols.portions import Portions


def apply(portions: Portions, data: Data, class_names: list[str]) -> Portions:
    if (shots := data.shots) is None:
        return portions
    first, *later = portions
    return [first, *({source: min(n, shots) for source, n in task.items()} for task in later)]
