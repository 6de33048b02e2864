"""What `learn` settles for itself: how photos are made square, and how fast and long it trains."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

import birt_engine
from birt_engine.backbones.pretrained_weights import load_pretrained
from birt_engine.models.cross_validation import best_temperature
from birt_engine.models.folds import near_duplicate_groups
from birt_engine.training.hardware import Hardware
from birt_engine.training.loop.optimizers import Optimizers
from tests.photos import COLOURS, draw_photos, model_settings, photo_preset


def draw_long_photos(folder, telling_part):
    """Strips of nine squares of random colours. One square has the class's colour."""
    rng = np.random.default_rng(0)
    for name in list(COLOURS)[:4]:
        (folder / name).mkdir(parents=True)
        for index in range(12):
            squares = rng.integers(256, size=(1, 9, 3))
            squares[0, telling_part] = COLOURS[name] + rng.integers(-30, 30, 3)
            pixels = squares.repeat(16, axis=0).repeat(16, axis=1).astype(np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{index}.png")
    return folder


@pytest.mark.parametrize(("telling_part", "way"), [(4, "crop"), (slice(0, 4), "squeeze")])
def test_long_photos_are_cropped_only_if_that_is_clearly_better(tmp_path, telling_part, way):
    photos = draw_long_photos(tmp_path / "long", telling_part)
    summary = birt_engine.learn(photos, model_settings(tmp_path))
    assert birt_engine.open_run("long").preset.data.resize == way
    assert "trial on 48 photos" in summary.choices[0]
    assert "shrunk 9 times" in summary.choices[1]
    assert summary.choices[2] == (
        "The 48 photos are learnt in 6 steps, at a rate of 9.4e-05. Both follow from their number."
    )
    if way == "crop":
        assert summary.last_accuracy == 100
        assert {
            next(iter(p.probabilities)) for p in birt_engine.predict("long", photos / "cow")
        } == {"cow"}


def test_photos_of_usual_proportions_need_no_trial(shop):
    choices = birt_engine.open_run(shop).summary().choices
    assert choices[0] == "Photos are squeezed square, which keeps their edges."


def test_few_photos_are_learnt_gently_and_briefly():
    training = birt_engine.load_preset("learn", {"data.path": "."}).training
    assert [training.epochs_for(steps) for steps in (1, 10, 100)] == [40, 15, 6]
    rates = [training.first_task_rate(photos) for photos in (20, 2500, 9999)]
    assert rates == pytest.approx([7e-5, 3.5e-4, 3.5e-4])


def test_two_classes_of_three_photos_are_learnt(tmp_path):
    photos = draw_photos(tmp_path / "few", ["ant", "bee"], 3)
    summary = birt_engine.learn(photos, model_settings(tmp_path))
    assert (summary.scored_images, summary.last_accuracy) == (6, 100)
    slow = birt_engine.learn(
        photos, model_settings(tmp_path) | {"training.few_shot_head_rate": None}
    )
    assert slow.weights_sha256 != summary.weights_sha256


def test_attention_and_the_head_learn_at_their_own_rates(tmp_path):
    preset = photo_preset(tmp_path, {"training.attention_rate": 5.0, "training.weight_decay": 0.0})
    f = load_pretrained(preset, tmp_path / "model", classes=2)[0].classifier
    before = {name: weight.clone() for name, weight in f.state_dict().items()}
    hardware = Hardware.choose(preset.runtime)
    optimizers = Optimizers(f, preset.training, hardware, lambda name: 3 if "head" in name else 1)
    optimizers.load_state_dict(optimizers.state_dict())
    optimizers.rate.fill_(0.01)
    with optimizers.attached():
        optimizers.accumulate(sum(weight.sum() for weight in f.parameters()))
        optimizers.update()
    for name, weight in f.state_dict().items():
        step = 0.05 if "qkv" in name else 0.03 if "head" in name else 0.01
        torch.testing.assert_close(weight, before[name] - step)


@pytest.mark.parametrize(("largest", "expected"), [(None, 5.0), (10, 5.0), (2, 2.0)])
def test_a_long_gradient_is_shortened_before_the_update(tmp_path, largest, expected):
    preset = photo_preset(tmp_path, {"training.max_gradient_norm": largest})
    layer = torch.nn.Linear(2, 1, bias=False)
    optimizers = Optimizers(layer, preset.training, Hardware.choose(preset.runtime))
    with optimizers.attached():
        optimizers.accumulate(layer(torch.tensor([3.0, 4.0])).sum())
        optimizers.update()
    first_moment = optimizers.state_dict()["moments"][0][0]["exp_avg"]
    assert float(first_moment.norm()) == pytest.approx(0.1 * expected, rel=1e-4)


def test_photos_that_all_look_alike_are_no_burst():
    noise = torch.randn(30, 384, generator=torch.Generator().manual_seed(0))
    features = F.normalize(1 + 0.2 * noise)  # every cosine is about 0.96
    features[1] = features[0]
    assert [sorted(g) for g in near_duplicate_groups(features) if len(g) > 1] == [[0, 1]]


def test_flawless_folds_sharpen_the_confidence_only_so_far():
    labels = torch.arange(900) % 3
    assert best_temperature(F.one_hot(labels).float(), labels) == 0.555
