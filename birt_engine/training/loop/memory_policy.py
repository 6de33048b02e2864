"""Filling a memory by the method's own policy, one image after another, in place of herding.

Each image is offered once in a task, however many epochs there are. It gets a free row if there is
one, and otherwise the row that `Method.row_to_replace` gives up.
"""

import torch
from torch import Tensor

from birt_engine.backbones.classifier import CHUNK_ROWS
from birt_engine.common.randomness import generator_for
from birt_engine.data.images.image_set import Images
from birt_engine.memory.episodic import DROPPED, Columns
from birt_engine.methods.base import Method

_ROWS_TO_FIT_A_CODEC = 512


class MemoryWriter:
    """For one task. All of its state is the memory's, so it is made anew on resuming."""

    def __init__(self, method: Method, images: Images) -> None:
        self._method, self._memory, self._images = method, method.memory, images
        self._identities, rows = images.identities(), method.task.train
        pairs = zip(rows.tolist(), images.labels[rows].tolist(), strict=True)
        self._labels = {self._identities[row]: label for row, label in pairs}  # the last one wins
        # The outputs of a g that is still learning would go stale, so they wait for its end.
        self._waits = method.stores == "representations" and not method.backbone.is_frozen

    def begin(self, is_resumed: bool) -> None:
        if self._waits:
            return
        self._make_room(is_resumed)
        if self._method.fills_memory == "before training" and not is_resumed:
            self._offer_all()

    def after_step(self, rows: Tensor) -> None:
        if self._memory.awaited:
            self._offer(rows)

    def end(self) -> None:
        if self._waits:
            self._make_room(is_resumed=False)
            self._offer_all()
        self._memory.sort_by_class()

    def _make_room(self, is_resumed: bool) -> None:
        memory, method, task = self._memory, self._method, self._method.task
        like = self._to_store(task.train[:1])
        capacity = memory.capacity(method.backbone.classifier.head.out_features, like)
        if not is_resumed:
            rng = method.generator("memory")
            if memory.codec.is_lossy and not memory.counts:
                sample = rng.permutation(len(task.train))[:_ROWS_TO_FIT_A_CODEC]
                memory.fit_codec([self._to_store(task.train[sample])])
            # A lesson may have less room than its parent.
            surplus = rng.permutation(len(memory))[capacity:]
            dropped = {memory.digests[row]: DROPPED for row in surplus}
            memory.relabel(self._labels | dropped, task.seen)
            memory.awaited = len(task.train)
        memory.reserve(min(capacity, len(memory) + memory.awaited), like)

    def _offer_all(self) -> None:
        rows = self._method.task.train
        order = self._method.generator("memory's order").permutation(len(rows))
        for chunk in rows[order].split(CHUNK_ROWS):
            self._offer(chunk)

    def _offer(self, rows: Tensor) -> None:
        memory, held, taken = self._memory, set(self._memory.digests), {}
        rng = generator_for(self._method.preset.seed, "memory", memory.offered)
        memory.awaited -= len(rows)
        for row in rows.tolist():
            if (digest := self._identities[row]) in held:
                continue
            label, memory.offered = self._labels[digest], memory.offered + 1
            is_full = len(memory) == memory.reserved
            place = self._method.row_to_replace(label, rng) if is_full else len(memory)
            if place is not None:
                held.add(digest)
                memory.assign(place, label, digest)
                taken[place] = row
        if taken:
            places, rows = torch.tensor(list(taken)), torch.tensor(list(taken.values()))
            memory.write(places, self._to_store(rows))

    def _to_store(self, rows: Tensor) -> Columns:
        return self._method.to_store(self._images.pixels[rows].to(self._method.device))
