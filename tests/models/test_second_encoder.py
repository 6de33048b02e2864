"""A model with two encoders is one kind of model with the others."""

import gc
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors import safe_open
from sklearn.linear_model import Ridge

import birt_engine
from birt_engine import InputError
from birt_engine.backbones.pretrained import PretrainedBackbone
from birt_engine.backbones.pretrained_weights import load_pretrained
from birt_engine.backbones.second_encoder import USUAL_SHARE, fit_regression
from birt_engine.backbones.sizes import count_parameters, feature_width, representation_shape
from birt_engine.memory.codecs import codec_for
from birt_engine.models import downloads, encoder_choice, settings
from birt_engine.models.blending import blended, folds_for_share
from birt_engine.models.planning import plan_learning
from birt_engine.training.learner.encoding import storing_encoder
from tests.backbones.test_pretrained import tiny_siglip
from tests.photos import (
    PATTERNS,
    draw_patterns,
    draw_photos,
    model_settings,
    photo_model,
    photo_preset,
    photo_run,
    tiny_model,
)
from tests.runs.helpers import carry_on

SECOND = "model.second_encoder"


def paired(root):
    return {SECOND: str(tiny_model(root / "second", seed=1, width=40))}


def weights(reference):
    return birt_engine.open_run(reference).finished().saved.sha256


@pytest.mark.parametrize("side", [16, 20])
@torch.no_grad()
def test_a_row_carries_the_feature_that_transformers_gives(tmp_path, side):
    oracle = tiny_siglip(tmp_path / "siglip").eval()
    chosen = {SECOND: str(tmp_path / "siglip"), "model.tokens": 5, "memory.codec": "int4"}
    preset = photo_preset(tmp_path, chosen | {"data.image_size": side})
    backbone, origin = load_pretrained(preset, tmp_path / "model", classes=5)
    pixels = torch.randint(256, (3, 3, side, side), generator=torch.Generator().manual_seed(0))
    expected = oracle(pixels / 127.5 - 1, interpolate_pos_encoding=True).pooler_output
    tokens = backbone.encode(backbone.normalise(pixels))
    stored = codec_for(preset.memory).rounded(storing_encoder(backbone)(pixels))
    for rows, least in ((tokens, 0.9999), (stored, 0.99)):
        assert (
            F.cosine_similarity(backbone.classifier.second_features(rows), expected).min() > least
        )
    assert tokens.shape[1:] == representation_shape(preset) == (5, 24 + 1 + 4)
    assert backbone.classifier.features(tokens).shape[1] == feature_width(preset)
    assert count_parameters(preset, 3, 5) == pytest.approx(
        sum(weight.numel() for weight in backbone.parameters()), abs=6
    )
    assert origin.second.architecture.family == "siglip"


def test_the_regression_is_scikit_learns():
    features = torch.randn(30, 8, generator=torch.Generator().manual_seed(0))
    labels = torch.tensor([0] * 20 + [1] * 7 + [2] * 3)
    ours = fit_regression(features.clone().split(7), labels, 3)
    shares = (10 / labels.bincount()[labels]).numpy()
    variance = np.cov(features.T, aweights=shares, ddof=0).trace()
    theirs = Ridge(0.2 * variance).fit(features, 15 * F.one_hot(labels).float(), shares)
    for found, expected in zip(ours, (theirs.coef_, theirs.intercept_), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_share_follows_the_evidence_and_no_fold_chooses_its_own():
    generator, labels = torch.Generator().manual_seed(0), torch.arange(200) % 4
    good, bad = 4 * F.one_hot(labels).float(), 4 * torch.randn(200, 4, generator=generator)
    folds = torch.arange(200) % 5
    assert blended(torch.stack([good, bad], 1), labels, folds, 200)[1] < 0.25
    assert blended(torch.stack([bad, good], 1), labels, folds, 200)[1] > 0.85
    assert blended(torch.stack([good, good], 1), labels, folds, 200)[1] == pytest.approx(0.77, 0.02)
    assert blended(torch.empty(0, 2, 4), labels[:0], folds[:0], 4)[1] == USUAL_SHARE
    both = torch.stack([good, bad], 1)
    spoilt = labels.where(folds != 0, (labels + 1) % 4)
    before, after = (blended(both, each, folds, 200)[0] for each in (labels, spoilt))
    assert before[folds == 0].equal(after[folds == 0])
    assert not before[folds == 1].equal(after[folds == 1])
    assert [folds_for_share(n) for n in (4, 300, 750, 1500, 9000)] == [5, 5, 2, 1, 1]


def test_the_second_encoder_answers_where_the_first_is_blind(tmp_path):
    import safetensors.torch

    chosen = model_settings(tmp_path)
    blind = safetensors.torch.load_file(file := tmp_path / "model" / "model.safetensors")
    blind["embeddings.patch_embeddings.projection.weight"].zero_()
    safetensors.torch.save_file(blind, file)
    assert birt_engine.learn(tmp_path / "photos", chosen).last_accuracy < 50
    summary = birt_engine.learn(tmp_path / "photos", chosen | paired(tmp_path))
    assert summary.last_accuracy == 100
    assert any("the second encoder has a share of" in choice for choice in summary.choices)


def test_it_is_taught_edited_explained_sorted_and_packed_like_any_model(tmp_path):
    first = photo_model(tmp_path, paired(tmp_path))
    assert (first.last_accuracy, first.pretrained.second.architecture.width) == (100, 40)
    shutil.rmtree(tmp_path / "second")
    assert all(each.unknown for each in birt_engine.predict("shop", tmp_path / "test" / "fox"))
    lesson = birt_engine.teach("shop", draw_photos(tmp_path / "more", ["eel"]))
    assert (lesson.in_use, lesson.class_accuracy["eel"]) == (True, 100)
    (why,) = birt_engine.explain("shop", photo := tmp_path / "test" / "eel" / "0.png")
    assert (why.class_name, max(map(max, why.map))) == ("eel", 1)
    assert {p.class_name for p in birt_engine.sort("shop", photo.parent)} == {"eel"}
    assert len(birt_engine.list_images("shop", doubtful=True)) == 50
    packed = birt_engine.pack_model("shop", tmp_path / "shop.birt")
    assert str(tmp_path).encode() not in packed.read_bytes()
    birt_engine.add_model(packed, "copy")
    assert birt_engine.predict("copy", photo) == birt_engine.predict("shop", photo)
    expected = weights(first.id)
    assert weights(birt_engine.edit("shop", remove=["eel"]).id) == expected


def test_only_the_vision_tower_is_kept_and_onnx_answers_alike(tmp_path):
    import onnxruntime

    tiny_siglip(tmp_path / "siglip")
    chosen = {SECOND: str(tmp_path / "siglip"), "model.encoder_precision": "fp32"}
    run = birt_engine.open_run(photo_model(tmp_path, chosen | {"data.image_size": 20}).id)
    with safe_open(run.path / "base.safetensors", "pt") as base:
        assert {key.split(".")[2] for key in base.keys() if "second" in key} == {  # noqa: SIM118
            "encoder",
            "classifier",
        }
    files = sorted((tmp_path / "test" / "ant").iterdir())
    model = birt_engine.load_model(run)
    session = onnxruntime.InferenceSession(birt_engine.export_onnx(run, tmp_path / "out"))
    (probabilities, *_) = session.run(None, {"images": (model.read(files) / 255).numpy()})
    expected = [
        [p.probabilities[n] for n in model.class_names] for p in birt_engine.predict(run, files)
    ]
    np.testing.assert_allclose(probabilities, expected, atol=0.02)


def test_a_finished_change_frees_its_networks_at_once(tmp_path):
    gc.collect()
    gc.disable()
    try:
        before = sum(type(each) is PretrainedBackbone for each in gc.get_objects())
        photo_model(tmp_path, paired(tmp_path), tested=False)
        birt_engine.teach(
            "shop", tmp_path / "photos", test=draw_photos(tmp_path / "t", ["ant"], 2, 1)
        )
        assert sum(type(each) is PretrainedBackbone for each in gc.get_objects()) == before
    finally:
        gc.enable()


def test_a_stopped_learn_ends_with_the_same_weights(tmp_path):
    chosen = model_settings(tmp_path) | paired(tmp_path)
    expected = weights(birt_engine.learn(tmp_path / "photos", chosen).id)
    run = plan_learning(tmp_path / "photos", chosen).make_run()
    for chances in range(10, 200, 23):
        carry_on(run, chances)
    assert weights(birt_engine.resume(run).id) == expected


def test_past_the_budget_the_regression_is_fitted_to_the_memory_and_the_lesson(tmp_path):
    photo_model(tmp_path, paired(tmp_path) | {"memory.size": 20})
    share = birt_engine.load_model("shop").network.classifier.head.share
    lesson = birt_engine.teach("shop", draw_photos(tmp_path / "more", ["eel"]))
    assert (lesson.in_use, lesson.last_accuracy) == (True, 100)
    assert birt_engine.load_model("shop").network.classifier.head.blend == share > 0


@pytest.mark.parametrize("method", ["birt", "er", "derpp", "cls_er", "icarl", "ncm", "ridge"])
def test_any_preset_and_method_can_have_one(tmp_path, method):
    run = photo_run(tmp_path, paired(tmp_path) | {"method": method, "data.tasks": 2})
    assert run.summary().last_accuracy == 100


def test_fast_or_a_named_network_stands_alone_and_a_download_is_announced(tmp_path, monkeypatch):
    photos, siglip = draw_photos(tmp_path / "p", ["ant", "bee"]), "google/siglip2-base-patch16-224"
    monkeypatch.setattr(downloads, "local_folder", lambda name: None)
    usual, fast = plan_learning(photos), plan_learning(photos, fast=True)
    assert (usual.preset.model.second_encoder, fast.preset.model.second_encoder) == (siglip, None)
    assert usual.notes[1] == f"This first downloads {siglip} (1.5 GB; --fast does without it)."
    assert fast.notes == ["This first downloads facebook/dinov2-small (88 MB)."]
    assert not plan_learning(photos, {"model.pretrained": "own/model"}).preset.model.second_encoder
    with pytest.raises(InputError, match="contradicts --fast"):
        plan_learning(photos, {SECOND: siglip}, fast=True)
    with pytest.raises(InputError, match="--fast does without it"):
        birt_engine.learn(photos, model_settings(tmp_path) | {SECOND: str(tmp_path / "absent")})
    with pytest.raises(InputError, match=r"needs model\.pretrained"):
        birt_engine.load_preset("digits", {SECOND: siglip})


def test_the_second_encoder_is_dropped_only_on_clear_evidence(tmp_path, monkeypatch):
    chosen, load = model_settings(tmp_path), settings.load_preset
    second = paired(tmp_path)  # as the default, which the user did not name
    monkeypatch.setattr(settings, "load_preset", lambda name, own: load(name, own | second))
    monkeypatch.setattr(encoder_choice, "_ALLOWED_LOSS", 0.05)
    monkeypatch.setattr(encoder_choice, "_FEWEST_PHOTOS", 60)
    easy = draw_photos(tmp_path / "easy", ["ant", "cow", "dog"], 60)
    dropped = birt_engine.learn(easy, chosen)
    assert dropped.pretrained.second is None
    assert birt_engine.open_run(dropped.id).preset.model.second_encoder is None
    assert any("Only the small encoder is kept" in choice for choice in dropped.choices)
    assert birt_engine.learn(easy, chosen | second).pretrained.second  # it was asked for
    assert birt_engine.learn(tmp_path / "photos", chosen).pretrained.second  # too few photos
    hard = draw_patterns(tmp_path / "hard", PATTERNS, 20)
    assert birt_engine.learn(hard, chosen).pretrained.second


def test_as_good_means_a_loss_that_is_clearly_below_a_point():
    cases = [(0, 0, 300), (0, 0, 299), (1, 0, 300), (3, 2, 1000), (30, 30, 1000)]
    assert [encoder_choice.is_clearly_as_good(*c) for c in cases] == [
        True,
        False,
        False,
        True,
        False,
    ]
