"""Blurry borders (Bang and others, 2021): a share of each class's images comes in other tasks."""

from birt_engine.common.errors import PresetError, Problem
from birt_engine.config.schema.data import Data
from birt_engine.data.tasks.protocols import TaskCounts

STAGE = 3


def apply(counts: TaskCounts, data: Data, class_names: list[str]) -> TaskCounts:
    """Every class is met in task 1, so each gives it at least one image."""
    if not data.blur or len(counts) == 1:
        return counts
    blurred: TaskCounts = [{} for _ in counts]
    keys = [(own, *each) for own, task in enumerate(counts) for each in task.items()]
    turn = 0
    for own, key, count in keys:
        moved = min(max(1, round(data.blur * count)), count - 1)
        if own and not moved:
            message = f"needs two training images of each class, and {key[0]} has one"
            raise PresetError("for this data", [Problem("data.blur", message)])
        blurred[own][key] = count - moved
        others = [task for task in range(len(counts)) if task != own]
        share, spare = divmod(moved, len(others))
        for place, task in enumerate(others):
            # The tasks take turns at the spare images, so that none grows larger than the rest.
            has_spare = (place - turn * bool(share)) % len(others) < spare
            if share + has_spare:
                blurred[task][key] = share + has_spare
        turn += spare
    return blurred
