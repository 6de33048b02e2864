"""A long tail, as in CIFAR-LT: from class to class, the images fall by a constant factor."""

from birt_engine.config.schema.data import Data
from birt_engine.data.tasks.protocols import TaskCounts

STAGE = 1


def apply(counts: TaskCounts, data: Data, class_names: list[str]) -> TaskCounts:
    """`class_names` are in the data's own order, so the order of learning changes no count."""
    if data.imbalance == 1:
        return counts
    last_share = min(data.imbalance, 1 / data.imbalance)  # papers give the ratio both ways round
    most = max(count for task in counts for count in task.values())
    limits = {
        # The small addend keeps a product such as 49 × (1 / 49) from falling short of 1.
        name: max(1, int(most * last_share ** (place / max(1, len(class_names) - 1)) + 1e-9))
        for place, name in enumerate(class_names)
    }
    return [{key: min(n, limits[key[0]]) for key, n in task.items()} for task in counts]
