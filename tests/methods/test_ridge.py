import pytest
import torch
import torch.nn.functional as F

import birt_engine
from birt_engine.backbones.factory import build_backbone
from birt_engine.common.task import Task
from birt_engine.training.learner.learner import Learner
from tests.stepping import FILTERS
from tests.support import tiny_preset

RIDGE = FILTERS | {"method": "ridge", "model.filters": 8}  # 288 features: more than one strip
LABELS = torch.arange(6).repeat_interleave(torch.tensor([40, 1, 25, 60, 7, 30]))
NOISE = torch.randn(len(LABELS), 9, 32, generator=torch.Generator().manual_seed(0))
TOKENS = 30 + NOISE + NOISE[LABELS]  # far from 0, where raw sums would lose their digits
ROWS = torch.arange(len(LABELS))
BY_CLASSES = [ROWS[LABELS < 2], ROWS[LABELS == 2], ROWS[LABELS > 2]]
BY_DOMAINS = [ROWS[::2], ROWS[1::2]]


def learner_of(classes=6, head="discriminant"):
    preset = tiny_preset(RIDGE | {"ridge.head": head})
    return Learner(preset, build_backbone(preset, 1, classes))


@torch.no_grad()
def logits_after(learner, tasks):
    for rows in tasks:
        learner.enter(Task(rows, rows, LABELS[rows].unique().tolist(), known=0))
        learner.method.begin_task()
        for batch in rows.split(16):
            learner.method.losses(TOKENS[batch], LABELS[batch], {})
        learner.method.after_training()
    return learner.backbone(TOKENS).double()


def at_once(head):
    """The textbook's formulas on all rows, in double precision."""
    features, targets = TOKENS.flatten(1).double(), F.one_hot(LABELS).double()
    features = features - features.mean(dim=0)
    penalty = 0.02 * features.square().mean() * len(features) * torch.eye(288)
    if head == "regression":
        weights = torch.linalg.solve(features.T @ features + penalty, features.T @ targets)
        return features @ weights + targets.mean(dim=0)
    means = targets.T @ features / targets.sum(dim=0)[:, None]
    residuals = features - means[LABELS]
    weights = torch.linalg.solve((residuals.T @ residuals + penalty) / len(features), means.T)
    return features @ weights - (means @ weights).diagonal() / 2


@pytest.mark.parametrize("head", ["regression", "discriminant"])
@pytest.mark.parametrize("tasks", [[ROWS], BY_CLASSES, BY_DOMAINS, BY_DOMAINS[::-1]])
def test_ridge_by_tasks_is_ridge_at_once(head, tasks):
    expected = at_once(head)
    logits = logits_after(learner_of(head=head), tasks)
    torch.testing.assert_close(logits, expected, atol=1e-3 * expected.abs().max().item(), rtol=0)


def test_its_sums_grow_for_a_lesson():
    parent, child = learner_of(classes=3), learner_of(classes=3)
    logits_after(parent, BY_CLASSES[:2])
    child.load_state_dict(parent.state_dict())
    child.grow(6)
    assert torch.equal(logits_after(child, BY_CLASSES[2:]), logits_after(learner_of(), BY_CLASSES))


def test_any_preset_runs_it_in_one_pass_and_counts_its_sums():
    summary = birt_engine.train(tiny_preset({"method": "ridge", "model.filters": 8}))
    assert summary.preset.model.stem == "filters"
    assert summary.last_accuracy > 80
    assert birt_engine.open_run(summary.id).history().images_done == 100
    assert summary.buffer_bytes == 0
    assert summary.state_bytes == 4 * (256 * 288 + 32 * 32 + 10 * 288 + 10)
