"""The episodic memory: each class's rows in herding order, in one tensor for each column.

Columns of representations pass through the codec as they are put and got. Rows lie class by class,
except while a method's own policy writes them in place: from `reserve` to `sort_by_class`.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from birt_engine.common.tensor_files import digests_from, digests_tensor, under
from birt_engine.config.schema.memory import Memory
from birt_engine.memory.budget import Costs, class_share
from birt_engine.memory.codecs import codec_for

Columns = Mapping[str, Tensor]  # what is stored for some images, such as representations
DROPPED = -1  # in place of a label


class EpisodicMemory:
    def __init__(self, settings: Memory) -> None:
        self.settings, self.size = settings, settings.size
        self.codec = codec_for(settings)
        self.counts: list[int] = []
        self.labels = torch.empty(0, dtype=torch.int64)  # on the host, where batches are drawn
        self.digests: list[bytes] = []  # of each row's image, and not counted in the budget
        self.offered = 0  # images that a method's own policy has been offered, in all tasks
        self.awaited = 0  # images of this task that it is still to be offered
        self.reserved = 0  # rows that the columns have room for, while it writes them
        self._columns: dict[str, Tensor] = {}
        self._rankings: list[int] = []  # for each class, how many tasks have added to it

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def stored_bytes(self) -> int:
        costs = Costs(_row_bytes(self._columns), sum(b.nbytes for b in self.codec.books.values()))
        return costs.total(self.settings, len(self), len(self.counts))

    @property
    def rounds(self) -> bool:
        """Whether it holds representations, and gives them back changed."""
        return self.codec.is_lossy and any(map(_holds_tokens, self._columns.values()))

    def rounded(self, tokens: Tensor) -> Tensor:
        """As they would come back from the memory."""
        return self.codec.rounded(tokens)

    def capacity(self, classes: int, like: Columns | None = None) -> int:
        """The most rows. Under a budget in bytes, that depends on what they are `like`."""
        coded = {n: c for n, c in (like or {}).items() if self.codec.is_lossy and _holds_tokens(c)}
        row = _row_bytes({name: c for name, c in (like or {}).items() if name not in coded})
        row += sum(self.codec.row_bytes(*c.shape[1:]) for c in coded.values())
        books = sum(self.codec.book_bytes(*column.shape[1:]) for column in coded.values())
        return Costs(row, books).capacity(self.settings, classes)

    def share_after(
        self, classes: int, like: Columns | None = None, added: Mapping[int, int] | None = None
    ) -> int:
        """Each class's rows, once these are `added`."""
        capacity = self.capacity(classes, like)
        held, added = dict(enumerate(self.counts)), added or {}
        return class_share(capacity, [held.get(c, 0) + added.get(c, 0) for c in range(classes)])

    def put(
        self,
        ranked: Mapping[int, Columns],
        digests: Mapping[int, Sequence[bytes]] | None = None,
        share: int | None = None,
    ) -> None:
        """Add a task's rankings, by class. Every class keeps the front of its own (Algorithm 3).

        Rankings that were cut to `share_after` come with that `share`.
        """
        classes, like = max(len(self.counts), max(ranked) + 1), next(iter(ranked.values()))
        added = {label: len(next(iter(columns.values()))) for label, columns in ranked.items()}
        share = share or self.share_after(classes, like, added)
        if not self.counts:
            self.fit_codec(ranked.values())
        ranked = {label: self._encoded(columns) for label, columns in ranked.items()}
        unmet = [0] * (classes - len(self.counts))
        held, self._rankings = self.counts + unmet, self._rankings + unmet
        old_rows = torch.arange(len(self)).split(held)
        new_rows = torch.arange(len(self), len(self) + sum(added.values()))
        new_by_class = dict(zip(added, new_rows.split(list(added.values())), strict=True))
        kept = []
        for label in range(classes):
            order = _interleaved(held[label], self._rankings[label], added.get(label, 0))
            rows = torch.cat([old_rows[label], new_by_class.get(label, new_rows[:0])])
            kept.append(rows[order[:share]])
            self._rankings[label] += label in ranked
        for label, columns in ranked.items():
            self.digests += digests[label] if digests else _digests_of_rows(columns, label)
        for name in like:
            parts = [columns[name] for columns in ranked.values()]
            self._columns[name] = torch.cat([self._columns.get(name, parts[0][:0]), *parts])
        self._keep(kept)

    def relabel(self, labels: Mapping[bytes, int], classes: int | None = None) -> None:
        """Move rows to these classes, by their images' digests. One may be DROPPED instead."""
        pairs = zip(self.digests, self.labels.tolist(), strict=True)
        now = torch.tensor([labels.get(digest, old) for digest, old in pairs], dtype=torch.int64)
        if classes or not now.equal(self.labels):
            classes = classes or max(len(self.counts), int(now.max()) + 1)
            self._keep([torch.arange(len(now))[now == label] for label in range(classes)])

    def _keep(self, by_class: Sequence[Tensor]) -> None:
        rows = torch.cat(list(by_class))
        self.fill(
            {name: column[rows] for name, column in self._columns.items()},
            [len(each) for each in by_class],
            [self.digests[row] for row in rows.tolist()],
        )

    def reserve(self, rows: int, like: Columns) -> None:
        """Make room now, as a CUDA graph needs the columns to keep their addresses."""
        self.reserved = rows
        for name, example in self._encoded(like).items():
            free = example.new_zeros(rows - len(self), *example.shape[1:])
            self._columns[name] = torch.cat([self._columns.get(name, free)[: len(self)], free])

    def assign(self, row: int, label: int, digest: bytes) -> None:
        """Give a row, or the first free one, to an image. `write` must follow."""
        if row == len(self):
            self.labels = torch.cat([self.labels, torch.tensor([label])])
            self.digests.append(digest)
        else:
            self.counts[int(self.labels[row])] -= 1
            self.labels[row], self.digests[row] = label, digest
        self.counts[label] += 1

    def write(self, rows: Tensor, columns: Columns) -> None:
        for name, values in self._encoded(columns).items():
            self._columns[name][rows] = values

    def sort_by_class(self) -> None:
        self.relabel({}, len(self.counts))

    def fit_codec(self, examples: Iterable[Columns]) -> None:
        """Only on the first task, so that what is stored stays valid."""
        tokens = [c for columns in examples for c in columns.values() if _holds_tokens(c)]
        if tokens and self.codec.is_lossy:
            self.codec.fit(torch.cat(tokens))

    def _encoded(self, columns: Columns) -> Columns:
        return {n: self.codec.encode(c) if _holds_tokens(c) else c for n, c in columns.items()}

    def get(self, column: str, rows: Tensor | None = None) -> Tensor:
        """Without `rows`, all of them, in the order of `labels`."""
        stored = self._columns[column][slice(len(self)) if rows is None else rows]
        return self.codec.decode(stored) if _holds_tokens(stored) else stored

    def replace(self, column: str, values: Tensor) -> None:
        if self.reserved:
            self.write(torch.arange(len(self)), {column: values})
        else:
            self._columns |= self._encoded({column: values})

    def sample(self, count: int, rng: np.random.Generator) -> Tensor:
        """Row numbers, uniform and with replacement (Algorithm 5)."""
        return torch.from_numpy(rng.integers(len(self), size=count))

    def state_dict(self) -> dict[str, Tensor]:
        tallies = {"counts": self.counts, "rankings": self._rankings}
        if self.offered or self.reserved:
            tallies |= {"offers": [self.offered, self.awaited], "labels": self.labels.tolist()}
        state = {name: torch.tensor(each, dtype=torch.int64) for name, each in tallies.items()}
        state["digests"] = digests_tensor(self.digests)
        state |= {f"books.{name}": book for name, book in self.codec.books.items()}
        return state | {f"columns.{name}": column for name, column in self._columns.items()}

    def load_state_dict(self, state: Mapping[str, Tensor], device: torch.device) -> None:
        self._rankings = state["rankings"].tolist()
        self.codec.books = {name: book.to(device) for name, book in under("books", state).items()}
        columns = {name: column.to(device) for name, column in under("columns", state).items()}
        digests = (
            digests_from(state["digests"]) if "digests" in state else _digests_of_rows(columns)
        )
        self.fill(columns, state["counts"].tolist(), digests)
        if "offers" in state:
            self.offered, self.awaited = state["offers"].tolist()
            self.labels = state["labels"].clone()

    def fill(self, columns: dict[str, Tensor], counts: list[int], digests: list[bytes]) -> None:
        """Hold just these rows, which are as the codec stores them and lie class by class."""
        self._columns, self.counts, self.digests, self.reserved = columns, counts, digests, 0
        self._rankings = (self._rankings + [1] * len(counts))[: len(counts)]
        self.labels = torch.from_numpy(np.repeat(np.arange(len(counts)), counts))


def _digests_of_rows(columns: Columns, label: int = -1) -> list[bytes]:
    """For rows that come without their images' digests: each row stands for its own image."""
    rows = next(iter(columns.values()), torch.empty(0)).detach().cpu().numpy()
    return [
        hashlib.sha256(b"%d %d %b" % (label, place, row.tobytes())).digest()[:16]
        for place, row in enumerate(rows)
    ]


def _holds_tokens(column: Tensor) -> bool:
    """Representations and their codes are (rows, tokens, numbers). Pixels have one more axis."""
    return column.ndim == 3


def _row_bytes(columns: Columns) -> int:
    return sum(column.shape[1:].numel() * column.itemsize for column in columns.values())


def _interleaved(old: int, old_rankings: int, new: int) -> Tensor:
    """An order in which every front takes equally from each task that has had the class."""
    turns = torch.cat([(torch.arange(old) + 0.5) / max(old_rankings, 1), torch.arange(new) + 0.5])
    return turns.argsort(stable=True)
