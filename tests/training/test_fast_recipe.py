"""What the fast presets add to the study's method."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import birt_engine
from birt_engine.backbones.blocks import training_mode
from birt_engine.backbones.factory import build_backbone
from birt_engine.runs import events as ev
from birt_engine.training.loop.optimizers import MOMENTUM, Muon, orthogonalise
from tests.stepping import FAST_RECIPE, one_step, second_task, with_noises
from tests.support import tiny_preset


def views(overrides, rows=200):
    preset = tiny_preset(FAST_RECIPE | overrides)
    return build_backbone(preset, 1, 10).draw_token_views(rows, np.random.default_rng(0))


@pytest.mark.parametrize(("side", "patch"), [(8, 2), (16, 4), (24, 6)])
def test_flipping_a_representation_is_flipping_its_image(side, patch):
    settings = {"data.image_size": side, "model.patch_size": patch}
    backbone = build_backbone(tiny_preset(FAST_RECIPE | settings), 3, 10)
    encoder = backbone.encoder
    images = torch.randn(4, 3, side, side, generator=torch.Generator().manual_seed(0))
    with training_mode(encoder, torch.Generator()):
        encoder(images + torch.linspace(0, 3, side))  # lopsided statistics
    flip = views(settings | {"augment.replay_flip": 1.0, "augment.replay_shift": 0.0}, rows=4)
    flipped = backbone.view_tokens(encoder(images), flip)
    torch.testing.assert_close(flipped, encoder(images.flip(3)))


def test_shifts_move_by_up_to_one_token_and_repeat_the_edge():
    grid = torch.arange(16.0).view(1, 4, 4)
    padded = F.pad(grid, (1, 1, 1, 1), mode="replicate")[0]
    expected = {
        tuple(padded[y : y + 4, x : x + 4].flatten().tolist()) for y in range(3) for x in range(3)
    }
    cells = views({"augment.replay_flip": 0.0, "augment.replay_shift": 1.0})["cells"]
    assert set(map(tuple, cells.tolist())) == expected


def test_the_margin_and_old_class_consistency_are_as_documented():
    weights = {"loss.consistency_current": 0.3, "loss.consistency_replay": 0.2}
    method = second_task(FAST_RECIPE | with_noises("supervision") | weights)
    images, labels, inputs = one_step(method)
    current, replayed = method.backbone.encoder(images), method.recalled_representations(inputs)
    gap = (method.working(current) - method.semantic(current))[:, :3]
    supervision = method.semantic(replayed)[:, :6] + inputs["supervision_noise"]
    replay_gap = (method.working(replayed)[:, :6] - supervision)[:, :3]
    margins = torch.tensor([2.0, 2, 2, 0, 0, 0])
    expected = {
        "current": F.cross_entropy(method.working(current)[:, :6] - margins, labels),
        "replay": F.cross_entropy(method.working(replayed)[:, :6], inputs["replay_labels"]),
        "consistency": 0.3 * gap.norm(dim=1).mean() + 0.2 * replay_gap.norm(dim=1).mean(),
    }
    torch.testing.assert_close(method.losses(images, labels, inputs), expected)


@pytest.mark.parametrize("shape", [(2, 8, 30), (2, 30, 8)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_the_values(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    values = left.mT @ orthogonalise(matrices) @ right.mT
    diagonal = values.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(values, torch.diag_embed(diagonal), rtol=0, atol=1e-4)
    assert 0.6 < diagonal.min() <= diagonal.max() < 1.25


def test_muon_follows_torchs_own():
    torch.manual_seed(0)
    ours = [torch.randn(8, 20), torch.randn(8, 20), torch.randn(20, 8)]
    theirs = [weight.clone() for weight in ours]
    optimizers = [
        Muon(ours, torch.tensor(0.1), 0.5, torch.float32),
        torch.optim.Muon(theirs, 0.1, 0.5, MOMENTUM, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
    ]
    for _ in range(3):
        for own, other in zip(ours, theirs, strict=True):
            own.grad = torch.randn_like(own)
            other.grad = own.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs, rtol=0, atol=5e-3)  # torch's computes in bf16


@pytest.mark.parametrize("method", ["birt", "er"])
def test_the_recipe_resumes_exactly(monkeypatch, method):
    monkeypatch.setattr("birt_engine.training.loop.step_log.FLUSH_SECONDS", 0)
    preset = tiny_preset(FAST_RECIPE | {"method": method})

    def for_a_few_steps():
        control, began = birt_engine.Control(), ev.Noted(text="").time

        def stop(event):
            if isinstance(event, ev.Stepped) and event.time > began and event.first_step % 4 == 2:
                control.stop()

        return {"control": control, "on_event": stop}

    summary = birt_engine.train(preset, **for_a_few_steps())
    assert summary.status == "stopped"
    while summary.status == "stopped":
        summary = birt_engine.resume(summary.id, **for_a_few_steps())
    assert summary.status == "finished"
    assert summary.weights_sha256 == birt_engine.train(preset).weights_sha256
