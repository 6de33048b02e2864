"""Which of a class's images make up its portions. The run's seed plays no part."""

import hashlib
from itertools import islice

from birt_engine.data.tasks.curriculum import Curriculum


def dealt_rows(curriculum: Curriculum) -> list[int]:
    """Task after task, as places among all the cells' training images.

    A smaller portion is the front of a larger one, so the images of 1 shot are among those of 5.
    """
    shuffled, start = {}, 0
    for cell in curriculum.cells:
        keys = {
            start + place: hashlib.sha256(
                ascii((curriculum.split_seed, cell.source, place)).encode()
            ).digest()
            for place in range(cell.sizes.train)
        }
        shuffled[cell.source] = iter(sorted(keys, key=keys.__getitem__))
        start += cell.sizes.train
    return [
        row
        for task in curriculum.portions
        for source, count in task.items()
        for row in sorted(islice(shuffled[source], count))
    ]
