"""The episodic memory: each class's exemplars in herding order, in one tensor for each column."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from birt_engine.preset.tasks import equal_shares

Columns = Mapping[str, Tensor]  # what is stored of some exemplars, such as representations


class EpisodicMemory:
    def __init__(self, size: int) -> None:
        self.size = size
        self.counts: list[int] = []
        self.columns: dict[str, Tensor] = {}
        self.labels = torch.empty(0, dtype=torch.int64)  # on the host, where batches are drawn

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def stored_bytes(self) -> int:
        return sum(column.nbytes for column in self.columns.values())

    def share_after(self, classes: int) -> int:
        return self.size // classes

    def add_classes(self, ranked: Sequence[Columns]) -> None:
        """Every class, old or new, keeps the front of its ranking (Algorithm 3)."""
        columns = {}
        for name in ranked[0]:
            old = self.columns[name].split(self.counts) if self.counts else []
            by_class = [*old, *(new[name] for new in ranked)]
            counts = equal_shares(self.size, [len(rows) for rows in by_class])
            fronts = [rows[:count] for rows, count in zip(by_class, counts, strict=True)]
            columns[name] = torch.cat(fronts)
        self._fill(columns, counts)

    def sample(self, count: int, rng: np.random.Generator) -> Tensor:
        """Row numbers, uniform and with replacement (Algorithm 5)."""
        return torch.from_numpy(rng.integers(len(self), size=count))

    def state_dict(self) -> dict[str, Any]:
        return {"columns": self.columns, "counts": self.counts}

    def load_state_dict(self, state: Mapping[str, Any], device: torch.device) -> None:
        self._fill({name: c.to(device) for name, c in state["columns"].items()}, state["counts"])

    def _fill(self, columns: dict[str, Tensor], counts: list[int]) -> None:
        self.columns, self.counts = columns, counts
        self.labels = torch.from_numpy(np.repeat(np.arange(len(counts)), counts))
