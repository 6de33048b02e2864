"""Choosing images: for the memory, by herding or one by one, and for fine-tuning."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from birt_engine.backbones.backbone import Backbone
from birt_engine.backbones.blocks import evaluation_mode
from birt_engine.backbones.classifier import CHUNK_ROWS
from birt_engine.common.randomness import generator_for
from birt_engine.common.task import Task
from birt_engine.config.presets.preset import Preset
from birt_engine.config.presets.tasks import equal_shares
from birt_engine.data.images.image_set import Images
from birt_engine.memory.episodic import DROPPED, Columns
from birt_engine.memory.herding import herd
from birt_engine.methods.base import Method
from birt_engine.training.hardware import Hardware
from birt_engine.training.learner.encoding import Poll, encoded
from birt_engine.training.learner.learner import Learner

_ROWS_TO_FIT_A_CODEC = 512


@torch.no_grad()
def fill_memory(learner: Learner, images: Images, hardware: Hardware, poll: Poll) -> None:
    """Herd the current task into the memory. An image has one row there, with its latest label."""
    method, memory, device = learner.method, learner.memory, hardware.device
    task = method.task
    identities, held = images.identities(), set(memory.digests)
    row_of = {identities[row]: row for row in task.train.tolist()}
    unheld = sorted(row for digest, row in row_of.items() if digest not in held)
    candidates = {
        label: images.rows_of(label, torch.tensor(unheld, dtype=torch.int64))
        for label in task.classes
    }
    example = method.to_store(images.pixels[task.train[:1]].to(device))
    share = memory.share_after(task.seen, example, {c: len(r) for c, r in candidates.items()})
    stored, digests = {}, {}
    for label, rows in candidates.items():
        stored[label] = {name: column[:0] for name, column in example.items()}
        if len(rows):
            with hardware.autocast():
                rows = rank_exemplars(learner.backbone, images, rows, share, poll)
                stored[label] = dict(method.to_store(images.pixels[rows].to(device)))
        digests[label] = [identities[row] for row in rows.tolist()]
    memory.relabel({digest: int(images.labels[row_of[digest]]) for digest in held & row_of.keys()})
    memory.put(stored, digests, share)


@torch.no_grad()
def rank_exemplars(
    backbone: Backbone, images: Images, rows: Tensor, count: int, poll: Poll
) -> Tensor:
    """The first `count` of one class's rows, in herding order."""
    chunks = encoded(backbone, images, rows, poll)
    if backbone.preset.memory.herding == "features":
        features = [F.normalize(backbone.classifier.features(tokens).float()) for tokens in chunks]
    else:
        features = [tokens.flatten(1).float() for tokens in chunks]
    with torch.autocast(backbone.device.type, enabled=False):
        return rows[herd(torch.cat(features), count).cpu()]


class MemoryWriter:
    """Offers a task's images to the memory one by one, as for a reservoir, in place of herding.

    An image gets a free row if there is one, and otherwise the row that `Method.row_to_replace`
    gives up. Published code offers it in every epoch, and so may store it twice. Here it is offered
    once, in a random epoch, which fills the memory at the same pace.

    All of its state is the memory's, so it is made anew on resuming.
    """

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


def balanced_rows(preset: Preset, images: Images, tasks: Sequence[Task]) -> Tensor:
    """Rows of the tasks so far, equally many of each class."""
    rng = generator_for(preset.seed, "balanced set", len(tasks) - 1)
    so_far = torch.cat([task.train for task in tasks])
    rows = [images.rows_of(label, so_far) for label in range(tasks[-1].seen)]
    shares = equal_shares(preset.finetune.images, [len(r) for r in rows])
    return torch.cat(
        [r[rng.permutation(len(r))[:share]] for r, share in zip(rows, shares, strict=True)]
    )
