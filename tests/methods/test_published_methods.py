"""ER-ACE, iCaRL and LwF against their papers' equations, a row at a time."""

import math

import pytest
import torch
import torch.nn.functional as F

import birt_engine
from birt_engine.backbones.factory import build_backbone
from birt_engine.common.randomness import Generators
from birt_engine.common.task import Task
from birt_engine.data.images.image_set import Images
from birt_engine.runs.caveats import addition_notes
from tests.stepping import CLASSES, IMAGES, learner_of, one_step, second_task


def step_of(overrides):
    method = second_task(overrides)
    images, labels, inputs = one_step(method)
    before = build_backbone(method.preset, 1, CLASSES)
    losses = {term: loss.item() for term, loss in method.losses(images, labels, inputs).items()}
    if method.memory:
        images = torch.cat([images, method.memory.get("images", inputs["replay_rows"]) / 127.5 - 1])
        labels = torch.cat([labels, inputs["replay_labels"]])
    rows = zip(
        method.backbone(images).tolist(), before(images).tolist(), labels.tolist(), strict=True
    )
    return losses, list(rows)


def mean(values):
    values = list(values)
    return sum(values) / len(values)


def cross_entropy(logits, label, among):
    return -math.log(math.exp(logits[label]) / sum(math.exp(logits[c]) for c in among))


def test_er_ace_with_a_herded_memory_replays_the_incoming_batch_too():
    losses, rows = step_of({"method": "er_ace", "memory.selection": "herding"})
    among_all = [cross_entropy(now, label, range(6)) for now, _, label in rows]
    incoming = {label for *_, label in rows[:5]}
    assert losses == pytest.approx(
        {
            "current": mean(cross_entropy(now, label, incoming) for now, _, label in rows[:5]),
            "replay": (mean(among_all[:5]) + mean(among_all[5:])) / 2,  # 3 new classes of 6
        },
        rel=1e-5,
    )


def test_er_ace_leaves_out_a_new_class_that_its_batch_lacks():
    method = second_task({"method": "er_ace"})
    images, _, inputs = one_step(method)
    method.losses(images, torch.tensor([3, 5, 3, 5, 3]), inputs)["current"].backward()
    assert method.backbone.classifier.head.bias.grad.nonzero().flatten().tolist() == [3, 5]


def test_icarl_is_its_algorithm_3():
    def sigmoid(logit):
        return 1 / (1 + math.exp(-logit))

    def binary(target, logit):
        return -target * math.log(sigmoid(logit)) - (1 - target) * math.log(1 - sigmoid(logit))

    losses, rows = step_of({"method": "icarl"})
    assert len(rows) == 5 + 4  # 15 exemplars beside 30 images, in batches of 8
    new = (sum(binary(label == c, now[c]) for c in range(3, 6)) for now, _, label in rows)
    old = (sum(binary(sigmoid(then[c]), now[c]) for c in range(3)) for now, then, _ in rows)
    assert losses == pytest.approx({"current": mean(new), "distillation": mean(old)}, rel=1e-5)


def test_icarl_answers_with_the_nearest_mean_of_exemplars():
    method = second_task({"method": "icarl"})
    working = method.backbone.classifier
    tokens = method.backbone.encoder(method.memory.get("images") / 127.5 - 1)
    features = F.normalize(working.features(tokens))
    means = F.normalize(
        torch.stack([features[method.memory.labels == c].mean(0) for c in range(3)])
    )
    ranking = method.models(working)["means"](tokens)[:, :3].argsort(dim=1, descending=True)
    assert torch.equal(ranking, torch.cdist(features.double(), means.double()).argsort(dim=1))


def test_lwf_is_its_equations_1_to_4():
    def softened(logits):
        roots = [math.exp(-cross_entropy(logits, c, range(3))) ** (1 / 3) for c in range(3)]
        return [root / sum(roots) for root in roots]

    losses, rows = step_of({"method": "lwf", "lwf.temperature": 3.0, "lwf.weight": 0.7})
    old = (
        -sum(y * math.log(y_hat) for y, y_hat in zip(softened(then), softened(now), strict=True))
        for now, then, _ in rows
    )
    new = (cross_entropy(now, label, range(6)) for now, _, label in rows)
    assert losses == pytest.approx(
        {"current": mean(new), "distillation": 0.7 * mean(old)}, rel=1e-5
    )


@pytest.mark.parametrize("spelling", ["er_ace", "ER-ACE", "erace"])
def test_a_method_is_found_however_it_is_spelt(spelling):
    assert birt_engine.load_preset("digits", {"method": spelling}).method == "er_ace"


@pytest.mark.parametrize(("name", "weight"), [("birt", 0.4), ("er", 1.0)])
def test_a_method_has_its_papers_replay_weight_unless_the_preset_sets_one(name, weight):
    assert birt_engine.load_preset("cifar10", {"method": name}).loss.replay == weight
    assert (
        birt_engine.load_preset("cifar10", {"method": name, "loss.replay": 0.2}).loss.replay == 0.2
    )


@pytest.mark.parametrize("name", ["naive", "er", "derpp", "cls_er", "lwf", "birt"])
def test_the_margin_helps_every_method_alike(name):
    plain, helped = (
        second_task({"method": name, "loss.old_class_margin": m}) for m in (0.0, 100.0)
    )
    images, labels, inputs = one_step(helped)
    among_new = F.cross_entropy(helped.backbone(images)[:, 3:6], labels - 3)
    among_all = F.cross_entropy(plain.backbone(images)[:, :6], labels)
    without, with_it = (each.losses(images, labels, inputs)["current"] for each in (plain, helped))
    torch.testing.assert_close(with_it / without, among_new / among_all)


def test_additions_are_named_with_the_methods_that_have_them():
    def notes(name, *methods, **settings):
        presets = (birt_engine.load_preset(name, {"method": m, **settings}) for m in methods)
        return [note.partition(" (")[0] for note in addition_notes(presets)]

    assert notes("cifar10", "birt", "er", "icarl") == []
    assert notes("cifar100-dinov2", "er", "er_ace", "ncm", **{"memory.selection": "herding"}) == [
        "Added to ER: a margin on old classes",
        "Added to ER, ER-ACE: a cosine head that starts at the class means",
        "Added to ER, ER-ACE: rows that are chosen by herding",
    ]


def test_icarl_starts_a_pretrained_networks_sigmoids_at_their_targets(tmp_path):
    """Or its first steps would push all features one way."""
    learner = learner_of({"method": "icarl", "model.encoder_blocks": 1}, tmp_path)
    learner.enter(Task(torch.arange(30), torch.arange(0), [0, 1, 2], 0))
    rows = Images(learner.backbone.represent(IMAGES.pixels).detach(), IMAGES.labels)
    learner.give_data(rows, Generators(0))
    with torch.no_grad():
        learner.method.before_training()
    (loss,) = learner.method.losses(rows.pixels[:30], rows.labels[:30], {}).values()
    by_frequency = -math.log(1 / 3) - 2 * math.log(2 / 3)
    assert loss < 0.8 * by_frequency
