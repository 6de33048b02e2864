"""Filling a memory one image after another, as a reservoir does, in place of herding.

An image gets a free row if there is one, and otherwise the row that `Method.row_to_replace` gives
up. Published code offers it in every epoch, and so may store it twice. Here it is offered once, in
a random epoch, which fills the memory at the same pace and from the same moments of training.
"""

import torch
from torch import Tensor

from birt_engine.backbones.blocks import evaluation_mode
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
        training = method.preset.training
        epochs = training.epochs_for(training.steps_per_epoch(len(rows)))
        self._epoch_of = torch.zeros(len(images), dtype=torch.int64)  # in which it is offered
        if method.takes_gradients:
            order = method.generator("memory's epochs").permutation(len(rows))
            self._epoch_of[rows] = torch.from_numpy(order % epochs)
        # The outputs of a g that is still learning would go stale, so they wait for its end.
        self._waits = method.stores == "representations" and not method.backbone.is_frozen

    def begin(self, is_resumed: bool) -> None:
        if self._waits:
            return
        self._make_room(is_resumed)
        if self._method.fills_memory == "before training" and not is_resumed:
            self._offer_all()

    def after_step(self, rows: Tensor, epoch: int) -> None:
        if self._memory.awaited > 0:
            self._offer(rows[self._epoch_of[rows] == epoch])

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
        with evaluation_mode(self._method.backbone):
            return self._method.to_store(self._images.pixels[rows].to(self._method.device))
