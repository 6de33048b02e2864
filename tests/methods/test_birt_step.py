"""BiRT's step against the literal equations, and what each noise may and may not touch."""

import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from birt_engine.common.randomness import Generators
from birt_engine.methods import _noises as noise
from birt_engine.methods._noises import LabelNoise, RepresentationNoise, SupervisionNoise
from birt_engine.methods.base import Draw
from birt_engine.methods.birt import distance
from tests.stepping import (
    CURRENT,
    NOISES,
    assert_matches_oracle,
    one_step,
    oracle_of,
    second_task,
    with_noises,
)

ALL_COMBINATIONS = [c for n in range(5) for c in itertools.combinations(NOISES, n)]
TOLERANCE = {"rtol": 1e-4, "atol": 1e-5}


@pytest.mark.parametrize("firing", ALL_COMBINATIONS, ids="+".join)
def test_loss_and_gradients_match_the_oracle(firing):
    weights = {"loss.replay": 0.4, "loss.consistency": 3.0, "consolidation.probability": 0.01}
    assert_matches_oracle(second_task(with_noises(*firing) | weights), **TOLERANCE)


@pytest.mark.parametrize(
    "overrides",
    [
        {"model.fast_attention": False},
        {"model.heads": 1},
        {"model.qkv_bias": False},
        {"model.encoder_blocks": 0},
        {"consolidation.probability": 1.0},
        {"loss.consistency": 0.0},
        {"loss.consistency_current": 0.0},
        {"loss.consistency_replay": 0.0},
    ],
    ids=str,
)
def test_every_shortcut_matches_the_oracle(overrides):
    firing = with_noises("attention", "supervision")
    assert_matches_oracle(second_task(firing | overrides), **TOLERANCE)


def test_consolidation_is_eq_1_and_renews_the_kept_logits():
    method = second_task(
        with_noises() | {"consolidation.decay": 0.3, "consolidation.probability": 0.01}
    )
    draft = oracle_of(method)
    method.after_step(Draw(gates={"consolidation": False}))
    torch.testing.assert_close(method.semantic.state_dict(), draft.f_s.state_dict(), rtol=0, atol=0)
    with torch.no_grad():
        method.after_step(Draw(gates={"consolidation": True}))
    draft.consolidate()
    torch.testing.assert_close(method.semantic.state_dict(), draft.f_s.state_dict())
    assert_matches_oracle(method, **TOLERANCE)


def test_consistency_is_a_mean_of_unsquared_row_distances():
    assert distance(torch.tensor([[3.0, 4.0], [5.0, 12.0]]), torch.zeros(2, 2)) == (5 + 13) / 2


def test_consistency_has_a_finite_gradient_where_the_models_agree():
    logits = torch.ones(2, 3, requires_grad=True)
    distance(logits, torch.ones(2, 3)).backward()
    assert not logits.grad.any()


def test_only_f_w_gets_gradients_and_none_for_unseen_classes():
    method = second_task(with_noises(*NOISES))
    sum(method.losses(*one_step(method)).values()).backward()
    frozen = [*method.backbone.encoder.parameters(), *method.semantic.parameters()]
    assert all(weight.grad is None for weight in frozen)
    moved_classes = method.working.head.weight.grad.any(dim=1)
    assert moved_classes.tolist() == [label < CURRENT.stop for label in range(10)]


def observe(*firing):
    """Everything that a step computes, under the given noises."""
    method = second_task(with_noises(*firing) | {"noise.label.percent": 100.0})
    images, labels, inputs = one_step(method)
    stored = [method.memory.labels.clone(), method.memory.get("representations").clone()]
    seen = {}
    modules = {"g": method.backbone.encoder, "f_w": method.working, "f_s": method.semantic}
    for name, module in modules.items():
        module.register_forward_hook(lambda _, __, output, name=name: seen.update({name: output}))
    losses = method.losses(images, labels, inputs)
    assert torch.equal(stored[0], method.memory.labels)
    assert torch.equal(stored[1], method.memory.get("representations"))
    return {
        "batch": inputs["replay_rows"],
        "g": seen["g"],
        "f_w on current rows": seen["f_w"][:5],
        "f_w on replayed rows": seen["f_w"][5:],
        "f_s on current rows": seen["f_s"][:5],
        "f_s on replayed rows": seen["f_s"][5:],
        **losses,
    }


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("label", {"replay"}),
        (
            "representation",
            {"f_w on replayed rows", "f_s on replayed rows", "replay", "consistency"},
        ),
        ("attention", {"f_w on replayed rows", "replay", "consistency"}),
        ("supervision", {"consistency"}),
    ],
)
def test_each_noise_changes_what_it_should_and_nothing_else(kind, changes):
    clean, noisy = observe(), observe(kind)
    assert {name for name in clean if not torch.equal(clean[name], noisy[name])} == changes


@pytest.mark.parametrize("kind", ["representation", "attention", "supervision"])
def test_a_noise_drawn_by_the_row_is_whole_on_its_share_and_absent_from_the_rest(kind):
    name = "shares" if kind == "representation" else f"{kind}_noise"

    def by_row(share):
        settings = {"memory.batch_size": 2000, f"noise.{kind}.row_share": share}
        drawn = second_task(with_noises(kind) | settings).draw(Generators(0)).inputs[name]
        return drawn.movedim(int(kind == "attention"), 0).reshape(2000, -1)

    every, some = by_row(1.0), by_row(0.3)
    is_noisy = (some == every).all(dim=1)
    assert is_noisy.float().mean() == pytest.approx(0.3, abs=0.04)
    assert (some[~is_noisy] == float(kind == "representation")).all()


def test_attention_noise_lasts_one_step():
    method = second_task(with_noises("attention"))
    images, labels, noisy = one_step(method)
    clean = {name: tensor for name, tensor in noisy.items() if name != "attention_noise"}
    before = method.losses(images, labels, clean)
    assert method.losses(images, labels, noisy) != before
    assert method.losses(images, labels, clean) == before


def test_gates_fire_independently_at_their_probabilities():
    chances = dict(zip(NOISES, (0.1, 0.3, 0.05, 0.6), strict=True))
    settings = {f"noise.{kind}.probability": chance for kind, chance in chances.items()}
    method, generators = second_task(settings | {"consolidation.probability": 0.2}), Generators(0)
    chances["consolidation"], steps = 0.2, 4000
    gates = [method.draw(generators).gates for _ in range(steps)]
    for group in [*itertools.combinations(chances, 1), *itertools.combinations(chances, 2)]:
        expected = math.prod(chances[gate] for gate in group)
        rate = sum(all(step[gate] for gate in group) for step in gates) / steps
        assert rate == pytest.approx(expected, abs=4 * math.sqrt(expected / steps)), group


def test_attention_noise_can_be_disabled_whatever_its_probability():
    method = second_task(with_noises("attention") | {"noise.attention.enabled": False})
    assert not method.draw(Generators(0)).gates["attention"]


def test_switching_a_noise_off_leaves_the_other_draws_paired():
    def draws(overrides):
        method, generators = second_task(overrides), Generators(0)
        return [method.draw(generators).inputs for _ in range(20)]

    for full, ablated in zip(draws({}), draws({"noise.attention.probability": 0.0}), strict=True):
        full.pop("attention_noise", None)
        torch.testing.assert_close(full, ablated, rtol=0, atol=0)


@pytest.mark.parametrize(("percent", "rows"), [(0.0, 0), (1.0, 1), (5.0, 3), (100.0, 64)])
def test_label_noise_redraws_its_share_among_the_seen_classes(percent, rows):
    labels = torch.full((64,), -1)
    noisy = noise.noisy_labels(
        labels, range(4), LabelNoise(percent=percent), np.random.default_rng(0)
    )
    assert (noisy >= 0).sum() == rows
    assert noisy.max() < 4
    assert (labels == -1).all()


def test_the_authors_noises_relabel_share_one_lambda_and_extrapolate():
    authors = {"noise.label.percent": 100.0, "noise.label.classes": "current"}
    authors |= {"noise.representation.one_share": True, "noise.representation.extrapolation": 0.5}
    method = second_task(with_noises("label", "representation") | authors)
    images, labels, inputs = one_step(method)
    assert set(inputs["replay_labels"].tolist()) <= set(CURRENT)
    (share,), given = inputs["shares"].unique(), []
    stored = method.memory.get("representations", inputs["replay_rows"])
    mixed = share * stored + (1 - share) * stored[inputs["partners"]]
    expected = mixed.clone()
    for label in inputs["replay_labels"].unique():
        rows = (inputs["replay_labels"] == label).nonzero().flatten()
        expected[rows[0]] += 0.5 * (mixed[rows[0]] - mixed[rows[-1]])
    method.working.register_forward_pre_hook(lambda _, arguments: given.append(arguments[0]))
    method.losses(images, labels, inputs)
    torch.testing.assert_close(given[0][5:], expected)
    assert not torch.allclose(expected, mixed)


@pytest.mark.parametrize("after_task", [False, True])
def test_a_frozen_teacher_is_renewed_when_a_task_ends(after_task):
    method = second_task({"consolidation.after_task": after_task})
    method.end_task()
    assert method.semantic.head.weight.equal(method.working.head.weight) == after_task


def test_mixing_shares_follow_the_beta_distribution():
    settings = RepresentationNoise(concentration=0.4)
    shares = noise.draw_mixing(20_000, settings, np.random.default_rng(0))["shares"]
    assert shares.mean() == pytest.approx(0.5, abs=0.01)
    assert shares.var() == pytest.approx(1 / (4 * (2 * 0.4 + 1)), rel=0.03)


def test_supervision_and_attention_noise_are_gaussian():
    settings = SupervisionNoise(mean=2.0, std=3.0)
    delta = noise.draw_supervision_noise((500, 100), settings, np.random.default_rng(0))
    epsilon = noise.draw_attention_noise((500, 100), 0.5, torch.Generator().manual_seed(0))
    for standard in ((delta - 2) / 3, epsilon / 0.5):
        moments = [standard.pow(power).mean().item() for power in (1, 2, 4)]
        assert moments == pytest.approx([0, 1, 3], rel=0.05, abs=0.02)  # a uniform's 4th is 1.8


def test_derpp_replays_logits_on_one_batch_and_labels_on_another():
    method = second_task({"method": "derpp", "derpp.logits": 0.3, "derpp.labels": 0.6})
    images, labels, inputs = one_step(method)
    first, second = inputs["replay_rows"][:6], inputs["replay_rows"][6:]
    logits = method.backbone(method.memory.get("images") / 127.5 - 1)
    stored = method.memory.get("logits")
    expected = {
        "current": F.cross_entropy(method.backbone(images)[:, :6], labels),
        "replay": 0.6 * F.cross_entropy(logits[second, :6], method.memory.labels[second]),
        "stored logits": 0.3 * F.mse_loss(logits[first, :3], stored[first, :3]),
    }
    torch.testing.assert_close(method.losses(images, labels, inputs), expected)
