import copy
import math

import pytest
import torch
import torch.nn.functional as F

from birt_engine.backbones.factory import build_backbone
from birt_engine.config.schema.training import Training
from birt_engine.data.images.image_set import Images
from birt_engine.methods import Method
from birt_engine.training.hardware import Hardware
from birt_engine.training.learner.learner import Learner
from birt_engine.training.loop.fit import Fit, rate_factor
from birt_engine.training.loop.objectives import LearnTask
from tests.stepping import random_pixels, task_of
from tests.support import tiny_preset

IMAGES = Images(random_pixels(22), torch.arange(22) // 11)


class RecordingTask(LearnTask):
    def draw(self, rows, generators):
        self.batches = [*getattr(self, "batches", []), rows]
        return super().draw(rows, generators)


def fitted(overrides):
    """The network before, the network after, and the batches in between."""
    # A key's bias has no true gradient, and Adam would blow its rounding error up.
    settings = {"training.schedule": "constant", "training.warmup": 0.0, "model.qkv_bias": False}
    preset = tiny_preset(settings | overrides | {"method": "naive"})
    network = build_backbone(preset, 1, 10)
    initial, method = copy.deepcopy(network), (learner := Learner(preset, network)).method
    learner.enter(task_of(range(2)))
    objective = RecordingTask(method, network, torch.arange(22), IMAGES)
    fit = Fit(preset, Hardware.choose(preset.runtime), objective, 0, "training")
    with fit.running():
        for _ in range(fit.steps):
            fit.step()
    return initial, network, objective.batches


@pytest.mark.parametrize(
    ("name", "optimizer"), [("adam", torch.optim.Adam), ("adamw", torch.optim.AdamW)]
)
def test_accumulated_batches_update_as_one_large_batch(name, optimizer):
    settings = {"training.learning_rate": 1e-3, "training.weight_decay": 0.01}
    expected, network, batches = fitted(
        settings
        | {"training.optimizer": name, "training.batch_size": 5, "training.accumulation": 3}
    )
    reference = optimizer(expected.parameters(), lr=1e-3, weight_decay=0.01)
    # An epoch is 5 + 5 + 5 rows, then 5 + 2.
    for start, stop in [(0, 3), (3, 5), (5, 8), (8, 10)]:
        rows = torch.cat(batches[start:stop])
        reference.zero_grad()
        logits = expected(IMAGES.pixels[rows] / 127.5 - 1)[:, :2]
        F.cross_entropy(logits, IMAGES.labels[rows]).backward()
        reference.step()
    torch.testing.assert_close(network.state_dict(), expected.state_dict(), rtol=0, atol=2e-5)


def test_a_method_sets_the_rate_of_each_weight(monkeypatch):
    """Adam's first step moves a weight by its rate."""
    monkeypatch.setattr(Method, "rate_multiple", lambda _, name: 4 if "head" in name else 0.5)
    one_step = {"training.epochs": 1, "training.batch_size": 22, "training.weight_decay": 0.0}
    rates = {"training.learning_rate": 0.01, "training.attention_rate": 3.0}
    before, after, _ = fitted(one_step | rates)
    for name, weight in after.classifier.named_parameters(prefix="classifier"):
        step = (weight - before.get_parameter(name)).abs().max().item()
        attends = any(part in name for part in ("qkv", "query", "key_value"))
        expected = 0.04 if "head" in name else 0.015 if attends else 0.005
        assert step == pytest.approx(expected, rel=0.05), name


def test_each_epoch_takes_every_image_once_in_a_new_order():
    first, second = torch.cat(fitted({})[2]).chunk(2)
    assert sorted(first.tolist()) == sorted(second.tolist()) == list(range(22))
    assert not torch.equal(first, second)


@pytest.mark.parametrize(("min_steps", "epochs"), [(6, 2), (7, 3), (30, 10)])
def test_a_small_task_takes_whole_epochs_until_it_has_had_its_steps(min_steps, epochs):
    batches = fitted({"training.min_steps": min_steps})[2]
    assert torch.cat(batches).bincount().tolist() == [epochs] * 22


def test_the_rate_warms_up_and_then_follows_the_cosine():
    factors = [rate_factor(Training(schedule="cosine", warmup=0.2), step, 10) for step in range(10)]
    cosine = [math.cos(math.pi * step / 16) ** 2 for step in range(8)]
    assert factors == pytest.approx([0.5, 1, *cosine])
    assert {rate_factor(Training(), step, 10) for step in range(10)} == {1}
