"""EWC, GDumb, CLS-ER, RanPAC, FeCAM and L2P against their papers' equations, stated afresh."""

import ast
import copy
import inspect
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from birt_engine.backbones.pretrained_blocks import PretrainedBlock
from birt_engine.common.randomness import Generators
from birt_engine.common.task import Task
from birt_engine.methods.ranpac import best_penalty
from birt_engine.methods.registry import method_named
from tests.stepping import (
    IMAGES,
    features_and_scores,
    learn_without_gradients,
    learner_of,
    one_step,
    second_task,
    shake,
)

PREPARED = IMAGES.pixels / 127.5 - 1


@pytest.mark.parametrize("name", ["ewc", "gdumb", "cls_er", "ranpac", "fecam", "l2p", "ncm"])
def test_it_uses_only_what_a_plug_in_may(name):
    nodes = list(ast.walk(ast.parse(inspect.getsource(sys.modules[method_named(name).__module__]))))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {a.name for node in nodes if isinstance(node, ast.Import) for a in node.names}
    assert {module for module in modules if "birt" in module} == {"birt_engine.methods"}


def test_ewcs_fisher_is_the_expected_squared_gradient():
    """For a bias the gradient is p − onehot(y), whose expected square is p (1 − p)."""
    learner = learner_of({"method": "ewc", "model.blocks": 1, "model.encoder_blocks": 0})
    rows = torch.arange(30).repeat(10)
    learner.enter(Task(rows, rows[:0], [0, 1, 2], 0))
    learner.give_data(IMAGES, Generators(0))
    with torch.no_grad():
        learner.backbone.classifier.head.bias[0] = 3  # so the labels would give a much larger one
        learner.method.after_training()
        p = learner.backbone(PREPARED[:30])[:, :3].softmax(dim=1)
    expected = F.pad((p * (1 - p)).mean(dim=0), (0, 3))
    fisher = learner.method.kept["fisher.classifier.head.bias"]
    torch.testing.assert_close(fisher, expected, atol=0.04, rtol=0)


def test_ewcs_one_penalty_pulls_as_one_for_each_task_would():
    learner = learner_of({"method": "ewc", "ewc.strength": 7.0, "ewc.images": 4})
    method, weights, tasks = learner.method, list(learner.backbone.parameters()), []
    for task in range(2):
        learn_without_gradients(learner, task)
        tasks.append((method._fisher(), [weight.detach().clone() for weight in weights]))
        shake(learner.backbone, task)
    penalty = method.losses(PREPARED[:2], IMAGES.labels[:2], {})["penalty"]
    for index, gradient in enumerate(torch.autograd.grad(penalty, weights)):
        pulls = (7 * fisher[index] * (weights[index] - then[index]) for fisher, then in tasks)
        torch.testing.assert_close(gradient, sum(pulls), atol=1e-4, rtol=1e-3)


def test_gdumb_starts_again_and_learns_only_its_memory():
    method = second_task({"method": "gdumb"})
    first = copy.deepcopy(method.backbone)
    for seed in range(2):
        method.before_training()
        torch.testing.assert_close(method.backbone.state_dict(), first.state_dict())
        shake(method.backbone, seed)
    images, labels, inputs = one_step(method)
    stored = method.memory.get("images", inputs["replay_rows"]) / 127.5 - 1
    logs = method.backbone(stored)[:, :6].log_softmax(dim=1)
    expected = -logs[range(6), inputs["replay_labels"]].mean()
    torch.testing.assert_close(
        method.losses(images * torch.nan, labels, inputs), {"replay": expected}
    )


def test_cls_er_follows_the_surer_of_its_memories():
    method = second_task({"method": "cls_er", "cls_er.consistency": 0.3})
    for seed, memory in enumerate(method.copies.values()):
        shake(memory, seed)
    images, labels, inputs = one_step(method)
    stored = method.memory.get("images", inputs["replay_rows"]) / 127.5 - 1
    errors, followed = [], set()
    for image, label in zip(stored[:, None], inputs["replay_labels"], strict=True):
        z = {n: f(method.backbone.encode(image))[0, :6] for n, f in method.copies.items()}
        followed.add(surer := max(z, key=lambda name: z[name].softmax(dim=0)[label]))
        errors.append((method.backbone(image)[0, :6] - z[surer]).square().mean())
    logits = method.backbone(torch.cat([images, stored]))[:, :6]
    expected = F.cross_entropy(logits, torch.cat([labels, inputs["replay_labels"]]))
    assert followed == {"stable", "plastic"}
    loss = sum(method.losses(images, labels, inputs).values())
    torch.testing.assert_close(loss, expected + 0.3 * sum(errors) / 6)


@torch.no_grad()
def test_cls_ers_memories_are_moving_averages():
    rates = {"cls_er.plastic_rate": 1.0, "cls_er.plastic_decay": 0.7, "cls_er.stable_rate": 0.0}
    method, generators = second_task({"method": "cls_er"} | rates), Generators(0)
    working = method.backbone.classifier.head.weight
    expected = first = working.clone()
    for step, decay in enumerate([1 / 2, 2 / 3, 0.7, 0.7]):
        shake(method.backbone, step)
        method.after_step(method.draw(generators))
        expected = decay * expected + (1 - decay) * working
    torch.testing.assert_close(method.copies["plastic"].head.weight, expected)
    assert method.copies["stable"].head.weight.equal(first)


@pytest.mark.parametrize(
    ("steps", "plastic", "stable"), [(1, 1, 1), (100, 0.05, 0.02), (10_000, 0.001, 0.001)]
)
@torch.no_grad()
def test_cls_ers_decays_are_the_papers_unless_a_task_is_too_short(steps, plastic, stable):
    rates = {"cls_er.plastic_rate": 1.0, "cls_er.stable_rate": 1.0}
    length = {"training.epochs": steps, "training.batch_size": 1000}
    method = second_task({"method": "cls_er"} | rates | length)
    method.kept["steps"] += 10**6  # past the larger moves of the start
    method.backbone.classifier.head.bias.fill_(1)
    for average in method.copies.values():
        average.head.bias.zero_()
    method.after_step(method.draw(Generators(0)))
    moved = {name: float(average.head.bias[0]) for name, average in method.copies.items()}
    assert moved == pytest.approx({"plastic": plastic, "stable": stable})


def test_ranpac_is_ridge_regression_on_all_tasks_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr("birt_engine.methods.ranpac._STRIP", 16)
    learner = learner_of(
        {"method": "ranpac", "ranpac.features": 40, "model.encoder_blocks": 1}, tmp_path
    )
    features, scores = features_and_scores(learner)
    h = np.maximum(features @ learner.backbone.classifier.head.projection.numpy(), 0)
    penalty = float(learner.method.logged_sums["penalty"][0])
    weights = np.linalg.solve(h.T @ h + penalty * np.eye(40), h.T @ np.eye(6)[IMAGES.labels])
    np.testing.assert_allclose(scores, h @ weights, atol=2e-3)


@pytest.mark.parametrize("width", [20, 60])
def test_ranpacs_penalty_errs_least_on_a_fifth_of_the_rows(width):
    rng, penalties = np.random.default_rng(0), [10.0**power for power in range(-3, 6)]
    h = rng.normal(size=(50, width))
    y = h[:, :3] + rng.normal(size=(50, 3))
    fits = (
        np.linalg.solve(h[:40].T @ h[:40] + p * np.eye(width), h[:40].T @ y[:40]) for p in penalties
    )
    best = np.argmin([np.square(h[40:] @ fit - y[40:]).mean() for fit in fits])
    assert 0 < best < 8
    assert best_penalty(torch.from_numpy(h), torch.from_numpy(y), penalties) == penalties[best]


def test_fecam_scores_by_mahalanobis_distance(tmp_path):
    shrinkage = {"fecam.diagonal": 2.0, "fecam.off_diagonal": 0.5, "model.encoder_blocks": 1}
    features, scores = features_and_scores(learner_of({"method": "fecam"} | shrinkage, tmp_path))
    x, eye = features / np.linalg.norm(features, axis=1, keepdims=True), np.eye(24)
    for label, own in enumerate(np.split(x, 6)):
        s = np.cov(own.T)
        s += 2 * s[eye == 1].mean() * eye + 0.5 * s[eye == 0].mean() * (1 - eye)
        r = s / np.sqrt(np.outer(np.diag(s), np.diag(s)))
        distances = [offset @ np.linalg.solve(r, offset) for offset in x - own.mean(axis=0)]
        np.testing.assert_allclose(scores[:, label] / -12, distances, rtol=1e-3)


def test_l2p_prepends_the_prompts_of_the_nearest_keys(tmp_path):
    learner = learner_of({"method": "l2p", "l2p.chosen": 2, "l2p.length": 3}, tmp_path)
    learner.enter(Task(torch.arange(4), torch.arange(0), [3, 4, 5], 3))
    backbone, f, labels = learner.backbone, learner.backbone.classifier, torch.tensor([3, 4, 5, 3])
    shake(f.head, 0)

    def transformer(tokens):
        for block in f.blocks:
            tokens = PretrainedBlock.forward(block, tokens[None])[0]
        return f.norm(tokens)

    embedded, expected = backbone.represent(IMAGES.pixels[:4]), 0
    for tokens, label in zip(embedded, labels, strict=True):
        distances = 1 - F.cosine_similarity(transformer(tokens)[:1].detach(), f.keys)
        nearest = distances.argsort()[:2]
        logits = f.head(transformer(torch.cat([*f.prompts[nearest], tokens]))[:6].mean(dim=0))
        expected += (0.5 * distances[nearest].sum() - logits[3:].log_softmax(dim=0)[label - 3]) / 4
    loss = sum(learner.method.losses(embedded, labels, {}).values())
    trained = {name: weight for name, weight in backbone.named_parameters() if weight.requires_grad}
    assert {name.split(".")[1] for name in trained} == {"prompts", "keys", "head"}
    ours, theirs = (torch.autograd.grad(each, list(trained.values())) for each in (loss, expected))
    torch.testing.assert_close((loss, ours), (expected, theirs), atol=1e-5, rtol=1e-4)
