"""The episodic memory: each class's exemplars in herding order, in one tensor for each column."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from birt_engine.settings.memory import Memory

Columns = Mapping[str, Tensor]  # what is stored of some exemplars, such as representations


class EpisodicMemory:
    def __init__(self, settings: Memory) -> None:
        self.size = settings.size
        self.counts: list[int] = []
        self.labels = torch.empty(0, dtype=torch.int64)  # on the host, where batches are drawn
        self._columns: dict[str, Tensor] = {}
        self._rankings: list[int] = []  # for each class, how many tasks have added to it

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def stored_bytes(self) -> int:
        return sum(column.nbytes for column in self._columns.values())

    def share_after(self, classes: int) -> int:
        return self.size // classes

    def put(self, ranked: Mapping[int, Columns]) -> dict[int, Tensor]:
        """Add a task's rankings, by class. Every class keeps the front of its own (Algorithm 3).

        Gives what each class kept, as places among its old rows followed by its new ones.
        """
        classes = max(len(self.counts), max(ranked) + 1)
        unmet = [0] * (classes - len(self.counts))
        held, self._rankings = self.counts + unmet, self._rankings + unmet
        kept = {}
        for label in range(classes):
            added = len(next(iter(ranked[label].values()))) if label in ranked else 0
            order = _interleaved(held[label], self._rankings[label], added)
            kept[label] = order[: self.share_after(classes)]
            self._rankings[label] += label in ranked
        columns = {}
        for name, example in next(iter(ranked.values())).items():
            old = self._columns.get(name, example[:0]).split(held)
            columns[name] = torch.cat(
                [
                    torch.cat([rows, ranked[label][name]] if label in ranked else [rows])[
                        kept[label]
                    ]
                    for label, rows in enumerate(old)
                ]
            )
        self._fill(columns, [len(places) for places in kept.values()])
        return kept

    def get(self, column: str, rows: Tensor | None = None) -> Tensor:
        """Without `rows`, all of them, class by class."""
        return self._columns[column] if rows is None else self._columns[column][rows]

    def replace(self, column: str, values: Tensor) -> None:
        self._columns[column] = values

    def sample(self, count: int, rng: np.random.Generator) -> Tensor:
        """Row numbers, uniform and with replacement (Algorithm 5)."""
        return torch.from_numpy(rng.integers(len(self), size=count))

    def state_dict(self) -> dict[str, Tensor]:
        tallies = {"counts": self.counts, "rankings": self._rankings}
        state = {name: torch.tensor(each, dtype=torch.int64) for name, each in tallies.items()}
        return state | {f"columns.{name}": column for name, column in self._columns.items()}

    def load_state_dict(self, state: Mapping[str, Tensor], device: torch.device) -> None:
        self._rankings = state["rankings"].tolist()
        columns = {
            name.removeprefix("columns."): column.to(device)
            for name, column in state.items()
            if name.startswith("columns.")
        }
        self._fill(columns, state["counts"].tolist())

    def _fill(self, columns: dict[str, Tensor], counts: list[int]) -> None:
        self._columns, self.counts = columns, counts
        self.labels = torch.from_numpy(np.repeat(np.arange(len(counts)), counts))


def _interleaved(old: int, old_rankings: int, new: int) -> Tensor:
    """An order in which every front takes equally from each task that has had the class."""
    turns = torch.cat([(torch.arange(old) + 0.5) / max(old_rankings, 1), torch.arange(new) + 0.5])
    return turns.argsort(stable=True)
