"""Choosing images: those that the memory keeps of a task, and those to fine-tune on."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from birt_engine.backbones.backbone import Backbone
from birt_engine.common.randomness import generator_for
from birt_engine.common.task import Task
from birt_engine.config.presets.preset import Preset
from birt_engine.config.presets.tasks import equal_shares
from birt_engine.data.images.image_set import Images
from birt_engine.memory.herding import herd
from birt_engine.training.hardware import Hardware
from birt_engine.training.learner.encoding import Poll, encoded
from birt_engine.training.learner.learner import Learner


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


def balanced_rows(preset: Preset, images: Images, tasks: Sequence[Task]) -> Tensor:
    """Rows of the tasks so far, equally many of each class."""
    rng = generator_for(preset.seed, "balanced set", len(tasks) - 1)
    so_far = torch.cat([task.train for task in tasks])
    rows = [images.rows_of(label, so_far) for label in range(tasks[-1].seen)]
    shares = equal_shares(preset.finetune.images, [len(r) for r in rows])
    return torch.cat(
        [r[rng.permutation(len(r))[:share]] for r, share in zip(rows, shares, strict=True)]
    )
