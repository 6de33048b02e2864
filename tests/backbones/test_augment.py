import numpy as np
import pytest
import torch
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms import functional as reference

from birt_engine import load_preset
from birt_engine.backbones.augment import apply_views, draw_views, normalise


def views_of(name, count, overrides=None):
    return draw_views(load_preset(name, overrides), count, np.random.default_rng(0))


@pytest.mark.parametrize("scale", [0.8, 0.1])
def test_each_image_is_what_torchvision_makes_of_the_same_draw(scale):
    generator = torch.Generator().manual_seed(0)
    pixels = torch.randint(256, (40, 3, 32, 32), dtype=torch.uint8, generator=generator)
    views = views_of("cifar10", 40, {"augment.crop_scale": scale})
    for image, view, batched in zip(
        pixels, views, apply_views(normalise(pixels), views), strict=True
    ):
        (top, height, _), (left, width, flip) = view.int().tolist()
        expected = reference.resized_crop(image / 255, top, left, height, width, [32, 32])
        expected = reference.normalize(reference.hflip(expected) if flip else expected, 0.5, 0.5)
        torch.testing.assert_close(batched, expected, rtol=0, atol=1e-4)


def test_crops_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    image, count = torch.empty(3, 32, 32), 3000
    boxes = [RandomResizedCrop.get_params(image, (0.8, 1), (3 / 4, 4 / 3)) for _ in range(count)]
    ours = views_of("cifar10", count)[:, :, :2].mT.flatten(1).int()  # top, left, height, width
    for own, expected in zip(ours.T, torch.tensor(boxes).T, strict=True):
        gaps = (own.bincount(minlength=33) - expected.bincount(minlength=33)).cumsum(0) / count
        assert gaps.abs().max() < 0.05  # Kolmogorov–Smirnov, at the 0.1% level


def test_half_of_the_images_are_flipped_and_never_upside_down():
    upside_down, mirrored = views_of("cifar10", 4000)[:, :, 2].mean(dim=0)
    assert upside_down == 0
    assert mirrored == pytest.approx(0.5, abs=0.03)


def test_digits_are_not_flipped_under_any_preset():
    assert not views_of("digits", 200)[:, :, 2].any()
    assert not views_of("cifar10", 200, {"data.dataset": "digits"})[:, :, 2].any()
