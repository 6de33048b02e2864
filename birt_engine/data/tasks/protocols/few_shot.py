"""Few-shot increments (Tao and others, 2020): a full first task, then a few images of a class."""

from birt_engine.config.schema.data import Data
from birt_engine.data.tasks.protocols import TaskCounts

STAGE = 2


def apply(counts: TaskCounts, data: Data, class_names: list[str]) -> TaskCounts:
    if (shots := data.shots) is None:
        return counts
    first, *later = counts
    return [first, *({key: min(n, shots) for key, n in task.items()} for task in later)]
