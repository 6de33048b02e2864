"""Memories that a method fills by its own policy."""

from collections import Counter
from dataclasses import replace
from itertools import product

import pytest
import torch

import birt_engine
from birt_engine.backbones.factory import build_backbone
from birt_engine.common.randomness import Generators
from birt_engine.common.task import Task
from birt_engine.data.images.image_set import Images
from birt_engine.runs.folder import Run
from birt_engine.training.learner.learner import Learner
from birt_engine.training.loop.exemplars import MemoryWriter
from birt_engine.training.plan import plan_run
from tests.runs.helpers import carry_on, outcome
from tests.support import tiny_preset


def numbered(labels):
    """Each image's pixels are its number."""
    pixels = torch.arange(len(labels), dtype=torch.uint8).view(-1, 1, 1, 1).expand(-1, 1, 8, 8)
    return Images(pixels, torch.tensor(labels))


def learner_of(method, size):
    preset = tiny_preset({"method": method, "memory.size": size})
    return Learner(preset, build_backbone(preset, 1, 10))


def offer(learner, images, rows):
    """Two epochs of a task. Gives the label of each image that is then held."""
    rows, known = torch.tensor(rows), len(learner.memory.counts)
    learner.enter(Task(rows, rows[:0], images.labels[rows].unique().tolist(), known))
    learner.give_data(images, Generators(0))
    writer = MemoryWriter(learner.method, images)
    writer.begin(is_resumed=False)
    for epoch, batch in product(range(2), rows.split(8)):
        writer.after_step(batch, epoch)
    writer.end()
    memory = learner.memory
    held = memory.get("images")[:, 0, 0, 0].tolist()
    assert memory.digests == [images.identities()[row] for row in held]
    assert len(set(held)) == len(held) == sum(memory.counts)
    return dict(zip(held, memory.labels.tolist(), strict=True))


def test_a_reservoir_holds_every_image_equally_often():
    images, held, first = numbered([0] * 16 + [1] * 24), Counter(), learner_of("er", 10)
    images = replace(images, known_digests=images.digests())
    for seed in range(200):
        learner = Learner(first.backbone.preset.model_copy(update={"seed": seed}), first.backbone)
        offer(learner, images, range(16))
        held.update(offer(learner, images, range(16, 40)).keys())
    # 50 times each, with a standard deviation of 6
    assert all(28 < held[row] < 72 for row in range(40))
    assert sum(held[row] for row in range(16)) == pytest.approx(800, abs=60)


def test_an_image_has_one_row_with_its_latest_label():
    learner = learner_of("er", 20)
    assert offer(learner, numbered([0, 0, 1]), [0, 1, 2, 2]) == {0: 0, 1: 0, 2: 1}
    assert offer(learner, numbered([0, 2, 1, 2]), [1, 3]) == {0: 0, 2: 1, 1: 2, 3: 2}


def test_less_room_drops_rows():
    learner, images = learner_of("er", 20), numbered([0] * 20 + [1] * 2)
    offer(learner, images, range(20))
    learner.memory.settings = learner.memory.settings.model_copy(update={"size": 10})
    assert len(offer(learner, images, [20, 21])) == 10


def test_gdumbs_sampler_evens_out_the_classes():
    learner, images = learner_of("gdumb", 12), numbered([0] * 30 + [1] * 30 + [2] * 2 + [3] * 30)
    counts = []
    for rows in (range(30), range(30, 60), range(60, 62), range(62, 92)):
        held = offer(learner, images, rows)
        assert all(images.labels[row] == label for row, label in held.items())
        counts.append(sorted(learner.memory.counts))
    assert counts == [[12], [6, 6], [2, 5, 5], [2, 3, 3, 4]]


def test_images_are_offered_all_through_training():
    """Or the logits that DER++ stores would all be those of a task's first epoch."""
    learner, images, rows = learner_of("derpp", 10), numbered([0] * 40), torch.arange(40)
    learner.enter(Task(rows, rows[:0], [0], 0))
    learner.give_data(images, Generators(0))
    (writer := MemoryWriter(learner.method, images)).begin(is_resumed=False)
    for epoch, offered in enumerate([20, 40]):
        writer.after_step(rows, epoch)
        assert learner.memory.offered == offered


@pytest.mark.parametrize("method", ["derpp", "gdumb", "birt"])
def test_it_resumes_exactly_within_its_budget(method):
    budget = {"memory.bytes": 4000, "memory.codec": "int8", "memory.selection": "reservoir"}
    preset = tiny_preset({"method": method, "data.tasks": 2} | budget)
    unbroken, run = Run.create(preset), Run.create(preset)
    assert birt_engine.resume(unbroken).status == "finished"
    while carry_on(run, 9).status == "stopped":
        pass
    assert outcome(run) == outcome(unbroken)
    assert 3500 < run.summary().buffer_bytes == plan_run(preset).memory_bytes <= 4000
