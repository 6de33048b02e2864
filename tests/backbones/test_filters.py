from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

import birt_engine
from birt_engine.backbones.factory import build_backbone
from birt_engine.backbones.sizes import count_parameters, representation_shape, sizes_of
from birt_engine.backbones.stems.filters import _clustered, _principal_axes
from birt_engine.common.errors import PresetError
from birt_engine.training.plan import plan_run
from birt_engine.training.resources import device_bytes
from tests.stepping import FILTERS
from tests.support import tiny_preset

PIXELS = torch.randint(256, (40, 3, 8, 8), generator=torch.Generator().manual_seed(0)).byte()
IMAGES = PIXELS / 127.5 - 1
LINEAR = {"model.blocks": 0}
RICHER = {"model.filter_iterations": 3, "model.colour_filters": 2, "model.flip_averaging": True}


def adapted(overrides=None, pixels=PIXELS):
    backbone = build_backbone(tiny_preset(FILTERS | (overrides or {})), 3, 10)
    backbone.adapt(pixels.__getitem__, torch.arange(len(pixels)))
    return backbone


def test_the_product_over_all_patches_is_made_on_the_host():
    rows = torch.randn(50, 3, generator=torch.Generator().manual_seed(0))
    on_a_device = SimpleNamespace(cpu=lambda: rows, device="meta")  # it cannot multiply
    variances, axes = _principal_axes(on_a_device)
    assert (variances.device.type, axes.shape) == ("meta", (3, 3))


def test_a_device_gets_its_images_in_chunks_too():
    backbone = build_backbone(birt_engine.load_preset("cifar100-ridge"), 3, 100).to("meta")
    bank, chunks = backbone.encoder.bank, []
    pooled, bank._pooled = bank._pooled, lambda images: chunks.append(len(images)) or pooled(images)
    backbone.encode(torch.empty(200, 3, 32, 32, device="meta"))
    assert sum(chunks) == 200
    assert 3 * max(chunks) * 27**2 * 1024 <= sizes_of(backbone.preset).encoding_floats < 60e6


def test_a_token_is_the_root_of_its_regions_mean_response():
    bank = adapted().encoder.bank
    expected = torch.zeros(9, len(bank.weight), 2)
    for place in range(36):
        row, column = divmod(place, 6)
        patch = IMAGES[0, :, row : row + 3, column : column + 3].permute(1, 2, 0).flatten()
        patch = (patch - patch.mean()) / (patch.var(correction=0) + 0.01).sqrt()
        responses = (bank.weight @ patch + bank.bias)[:, None] * torch.tensor([1, -1])
        expected += bank.windows[:, place, None, None] * F.relu(responses - 0.5)
    torch.testing.assert_close(bank.windows.sum(dim=1), torch.ones(9))
    torch.testing.assert_close(bank(IMAGES)[0], expected.sqrt().flatten(1), atol=1e-4, rtol=0)


def test_clustering_finds_the_lines_that_points_lie_on():
    lengths = torch.randn(60, 1, generator=torch.Generator().manual_seed(0))
    points = lengths * torch.eye(3)[:2].repeat(30, 1)
    centres = F.normalize(torch.tensor([[1, 0.5, 1], [0.3, -1, 1]]))
    expected = torch.tensor([[1.0, 0, 0], [0, -1, 0]])
    torch.testing.assert_close(_clustered(centres, points, 8), expected, atol=1e-4, rtol=0)


def test_only_colour_filters_see_brightness():
    bank, colours = adapted(RICHER).encoder.banks
    assert torch.allclose(bank(IMAGES), bank(IMAGES + 0.5), atol=1e-2)
    assert not torch.allclose(colours(IMAGES), colours(IMAGES + 0.5), atol=0.1)


def test_flip_averaging_answers_for_both_views_and_trains_on_one():
    averaging, plain = adapted(RICHER), adapted(RICHER | {"model.flip_averaging": False})
    both = (plain(IMAGES) + plain(IMAGES.flip(3))) / 2
    torch.testing.assert_close(averaging(IMAGES), both, atol=1e-4, rtol=0)
    torch.testing.assert_close(averaging.train()(IMAGES), plain(IMAGES))
    assert not torch.allclose(both, plain(IMAGES), atol=1e-3)


@pytest.mark.parametrize("overrides", [{}, RICHER])
def test_flipping_tokens_is_flipping_the_image(overrides):
    backbone, flipped = adapted(overrides), torch.arange(40)[:, None] % 2 == 0
    expected = backbone.encode(IMAGES.flip(3).where(flipped[:, :, None, None], IMAGES))
    viewed = backbone.view_tokens(backbone.encode(IMAGES), {"flipped": flipped})
    torch.testing.assert_close(viewed, expected, atol=1e-3, rtol=0)
    assert set(backbone.encoder.parity.tolist()) == {-1, 1}


@pytest.mark.parametrize("flip", [0.0, 0.5])
def test_a_linear_head_is_blind_to_flips_only_if_images_are_flipped(flip):
    encode = adapted(LINEAR | {"augment.flip": flip}).encode
    assert torch.allclose(encode(IMAGES), encode(IMAGES.flip(3)), atol=1e-3) == bool(flip)


@pytest.mark.parametrize("overrides", [{}, RICHER, LINEAR | RICHER, LINEAR | {"augment.flip": 0.5}])
def test_the_plan_knows_its_sizes(overrides):
    backbone = adapted(overrides)
    assert backbone.encode(IMAGES).shape[1:] == representation_shape(backbone.preset)
    weights = sum(weight.numel() for weight in backbone.parameters())
    assert weights == count_parameters(backbone.preset, 3, 10)


def test_one_blank_image_is_enough_to_stay_finite():
    assert adapted(RICHER, torch.zeros_like(PIXELS[:1]))(IMAGES).isfinite().all()


@pytest.mark.parametrize(
    ("key", "value"),
    [("model.filter_size", 9), ("model.stem_channels", 25), ("augment.replay_shift", 0.5)],
)
def test_settings_that_it_cannot_follow_are_refused(key, value):
    with pytest.raises(PresetError, match=key):
        tiny_preset(FILTERS | {key: value})


def test_the_plan_counts_what_encoding_holds():
    parts = device_bytes(plan_run(birt_engine.load_preset("cifar100-compact")))
    assert parts["the encoder (model.filters, data.image_size)"] == 192e6
