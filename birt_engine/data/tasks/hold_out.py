"""Which of a class's images are trained on, and which are held out. The run's seed has no say."""

import hashlib
import os
from collections.abc import Sequence

import numpy as np

from birt_engine.config.schema.data import Data
from birt_engine.data.builtin.source import Indices
from birt_engine.data.tasks.curriculum import Cell, ImageCounts


class HoldOut:
    def __init__(self, counts: ImageCounts, data: Data) -> None:
        self.counts, self.data = counts, data
        as_text = counts.class_names if data.reading == 1 else sorted(counts.class_names)
        self._positions = {name: position for position, name in enumerate(as_text)}

    def choose(self, cell: Cell, files: Sequence[str] | None) -> tuple[Indices, Indices]:
        """Places among the cell's `files` of training, and among those of its evaluated split."""
        sizes = cell.sizes
        ends = np.cumsum([sizes.held_for_test, sizes.held_for_validation])
        test, validation, train = np.split(self._shuffled(cell, files), ends)
        held_out = validation if self.data.validation_share else test
        evaluation = held_out if cell.evaluated == "train" else np.arange(sizes.evaluation)
        return np.sort(train[: sizes.train]), np.sort(evaluation[: sizes.evaluation])

    def _shuffled(self, cell: Cell, files: Sequence[str] | None) -> Indices:
        count, seed = (
            self.counts.by_place[cell.class_name, cell.domain, "train"],
            self.data.split_seed,
        )
        if self.data.hold_out == "position":
            entropy = [seed, self._positions[cell.class_name], *(cell.domain or "").encode()]
            return np.random.default_rng(entropy).permutation(count)
        names = map(os.path.basename, files) if files else map(str, range(count))
        keys = [hashlib.sha256(ascii((seed, cell.class_name, n)).encode()).digest() for n in names]
        return np.array(sorted(range(count), key=keys.__getitem__), np.int64)
