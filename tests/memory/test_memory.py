import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import baseline
from birt_engine.config.schema.memory import Memory
from birt_engine.data.images.image_set import Images
from birt_engine.memory.episodic import EpisodicMemory
from birt_engine.memory.herding import herd
from birt_engine.training.loop.exemplars import rank_exemplars
from tests.stepping import random_pixels, second_task


@pytest.mark.parametrize("seed", range(3))
def test_herding_is_algorithm_2(seed):
    features = 5 + torch.randn(60, 7, generator=torch.Generator().manual_seed(seed))
    untouched = features.clone()
    assert herd(features, 40).tolist() == baseline.herd(features.double(), 40)
    assert torch.equal(features, untouched)


def test_herding_ranks_identical_rows_once_each():
    assert sorted(herd(torch.ones(3, 4), 20).tolist()) == [0, 1, 2]


@pytest.mark.parametrize("herding", ["features", "representations"])
def test_exemplars_are_herded_on_unaugmented_images_without_dropout(herding):
    method = second_task({"memory.herding": herding, "model.dropout": 0.5, "augment.flip": 1.0})
    pixels = random_pixels(30)
    with torch.no_grad():
        encoded = method.backbone.encoder(pixels / 127.5 - 1)
        features = F.normalize(method.working.features(encoded))
    expected = baseline.herd(features if herding == "features" else encoded.flatten(1), 8)
    images, rows = Images(pixels, torch.zeros(30)), torch.arange(30)
    assert rank_exemplars(method.backbone, images, rows, 8, lambda: None).tolist() == expected


@given(
    tasks=st.lists(st.lists(st.integers(1, 30), min_size=1, max_size=4), min_size=1, max_size=5),
    spare=st.integers(0, 100),
)
def test_every_class_keeps_the_front_of_its_ranking_within_the_budget(tasks, spare):
    memory, images = EpisodicMemory(Memory(size=sum(map(len, tasks)) + spare)), []
    for task in tasks:
        added = dict(enumerate(task, len(images)))
        share = memory.share_after(len(images) + len(task), added=added)
        rankings = {label: 100 * label + torch.arange(n)[:share] for label, n in added.items()}
        memory.put({label: {"ids": ranking} for label, ranking in rankings.items()}, share=share)
        images = [min(n, share) for n in images + task]
        expected = [100 * label + rank for label, n in enumerate(images) for rank in range(n)]
        assert memory.get("ids").tolist() == expected
        assert memory.labels.tolist() == [row // 100 for row in expected]
        assert 0 < min(memory.counts) <= len(memory) <= memory.size
        assert memory.stored_bytes == memory.get("ids").untyped_storage().nbytes()


def test_replay_draws_all_rows_equally_often():
    memory = EpisodicMemory(Memory(size=10))
    memory.put({0: {"ids": torch.arange(5)}, 1: {"ids": torch.arange(3)}})
    counts = memory.sample(16_000, np.random.default_rng(0)).bincount()
    assert counts.tolist() == pytest.approx([2000] * 8, rel=0.08)


def test_tasks_that_share_a_class_share_its_rows():
    memory = EpisodicMemory(Memory(size=24))
    for task in range(4):
        memory.put({label: {"ids": 100 * task + torch.arange(12)} for label in range(2)})
        share = 12 // (task + 1)
        fronts = [100 * earlier + rank for earlier in range(task + 1) for rank in range(share)]
        assert [sorted(ids.tolist()) for ids in memory.get("ids").chunk(2)] == [fronts, fronts]
