"""Each expected number is what a method's published code gave for the same small input.

That code was given our network, cut to the classes seen, and our rows in place of its own draws.

    ER, DER++    aimagelab/mammoth e75a491      ER, ER-ACE   pclucas14/AML 7c92936
    CLS-ER       NeurAI-Lab/CLS-ER 73f3e63      RanPAC       RanPAC/RanPAC 012927f
    FeCAM        dipamgoswami/FeCAM d2479b7     NCM          zhoudw-zdw/RevisitingCIL a2e6b71
    iCaRL        srebuffi/iCaRL 7a3d254         L2P          google-research/l2p dd8836e
"""

import pytest
import torch
import torch.nn.functional as F

from birt_engine.common.randomness import reseed
from birt_engine.memory.herding import herd
from tests.stepping import IMAGES, features_and_scores, learner_of, one_step, second_task, shake


def replay_step(name):
    """Five current and five replayed images, in task 2."""
    method = second_task({"method": name, "memory.batch_size": 5})
    for seed, average in enumerate(method.copies.values()):
        shake(average, seed)
    if name == "derpp":
        method.memory.replace("logits", torch.arange(150.0).view(15, 10).sin())
    return method, *one_step(method)


def frozen_learner(name, folder):
    return learner_of({"method": name, "ranpac.features": 40, "model.encoder_blocks": 1}, folder)


def prompted_input(folder):
    """With the pool that the authors' code was given."""
    backbone = frozen_learner("l2p", folder).backbone
    generator = reseed(torch.Generator(), backbone.generator("the method's modules"))
    for weight in (backbone.classifier.prompts, backbone.classifier.keys):
        weight.data = 0.01 * torch.rand(weight.shape, generator=generator)
    shake(backbone.classifier, 0)
    return backbone.classifier, backbone.represent(IMAGES.pixels[:4])


def unit_features():
    return F.normalize(torch.randn(200, 16, generator=torch.Generator().manual_seed(0)) + 0.5)


@pytest.mark.parametrize(
    ("name", "loss", "gradient_norm"),
    [
        ("er", 4.35346, 11.8635),
        ("er_ace", 3.91619, 12.997),
        ("derpp", 2.90661, 11.0543),
        ("cls_er", 2.24116, 4.14541),
    ],
)
def test_a_replay_step_has_the_authors_loss_and_gradient(name, loss, gradient_norm):
    method, *step = replay_step(name)
    (found := sum(method.losses(*step).values())).backward()
    gradients = torch.cat([weight.grad.flatten() for weight in method.backbone.parameters()])
    assert [found.item(), gradients.norm().item()] == pytest.approx([loss, gradient_norm], rel=1e-4)


@pytest.mark.parametrize(
    ("name", "our_scale", "scores"),
    [
        ("ncm", 20, [0.246309, 0.162761, 0.465901, 0.0605437, 0.225703, 0.50586]),
        ("ranpac", 1, [0.103979, 0.117865, 0.175803, 0.00422647, 0.12792, 0.242029]),
        ("fecam", -12, [1.04775, 1.01559, 0.741161, 1.32758, 1.02218, 0.298487]),
    ],
)
def test_a_closed_form_head_has_the_authors_scores(tmp_path, name, our_scale, scores):
    found = features_and_scores(frozen_learner(name, tmp_path))[1][-1]
    assert (found / our_scale).tolist() == pytest.approx(scores, rel=2e-3, abs=2e-4)


def test_herding_picks_the_rows_that_icarls_authors_pick():
    """Up to their ninth pick, which counts a row for the second time. Ours never does."""
    assert herd(unit_features(), 8).tolist() == [130, 98, 105, 111, 0, 43, 184, 66]


def test_icarl_has_the_authors_class_means():
    method = second_task({"method": "icarl"})
    means = method.models(method.backbone.classifier)["means"].head.weight
    assert means[:3, 0].tolist() == pytest.approx([0.0953672, 0.00435527, 0.263533], rel=1e-4)


def test_l2p_chooses_the_prompts_that_its_authors_pool_does(tmp_path):
    classifier, tokens = prompted_input(tmp_path)
    prompted, distances = classifier.prompted(tokens.float())
    assert (1 - distances).sum(dim=1).mean().item() == pytest.approx(0.810848, rel=1e-4)
    assert prompted[:, -25:].sum(dim=(1, 2)).tolist() == pytest.approx(
        [4.20637, 4.5925, 4.20637, 5.1213], rel=1e-4
    )


def test_l2ps_prompts_start_near_the_class_token(tmp_path):
    backbone = frozen_learner("l2p", tmp_path).backbone
    offsets = backbone.classifier.prompts - backbone.represent(IMAGES.pixels[:1])[0, 0]
    expected = backbone.encoder.positions[1:].std().item() / 10
    assert offsets.square().mean().sqrt().item() == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(("size", "rate"), [(0.96, 10), (0.03, 0.3), (0, 1)])
def test_l2ps_prompts_learn_at_a_rate_that_suits_the_class_token(tmp_path, size, rate):
    learner = frozen_learner("l2p", tmp_path)
    learner.backbone.encoder.positions.zero_()
    learner.backbone.encoder.class_token.fill_(size)
    names = (name for name, _ in learner.backbone.named_parameters())
    multiples = {name: learner.method.rate_multiple(name) for name in names}
    assert multiples.pop("classifier.prompts") == rate
    assert set(multiples.values()) == {1}
