"""`learn`: from a folder to a named model."""

import json
import shutil

import pytest
import torch

import birt_engine
from birt_engine import InputError
from birt_engine.config.presets.toml_text import format_value
from birt_engine.models.cross_validation import best_temperature
from birt_engine.models.folds import NO_FOLD, folds_of
from birt_engine.models.planning import plan_learning
from tests.photos import draw_photos, model_settings, photo_model
from tests.runs.helpers import carry_on
from tests.support import call


def options(root):
    return [f"--set={key}={format_value(value)}" for key, value in model_settings(root).items()]


def test_every_photo_is_learnt_and_scored_on_the_test_photos(shop, shop_root):
    summary = birt_engine.open_run(shop).summary()
    assert (summary.model, summary.version, summary.in_use) == ("shop", 1, True)
    assert summary.buffer == dict.fromkeys(["ant", "bee", "cow", "dog"], 10)
    assert (summary.scored_on, summary.scored_images, summary.last_accuracy) == ("test", 20, 100)
    assert summary.accuracy_interval == pytest.approx((83.89, 100), abs=0.01)
    assert any("count once their classes are taught: eel, fox" in w for w in summary.warnings)
    stored = {v.file: v.confidence for v in birt_engine.evaluate(shop).verdicts}
    predictions = birt_engine.predict(shop, list(stored))
    assert {p.path: max(p.probabilities.values()) for p in predictions} == pytest.approx(
        stored, abs=1e-4
    )
    assert all(p.unknown for p in birt_engine.predict(shop, shop_root / "test" / "fox"))
    assert birt_engine.evaluate(shop, shop_root / "photos").trained_on == 40
    assert birt_engine.evaluate(shop, corruptions=True).corruptions["none"] == 100
    assert list(birt_engine.attention_maps(shop, next(iter(stored)))) == ["working"]


def test_without_test_photos_it_cross_validates_and_learns_a_class_of_one(tmp_path):
    settings = options(tmp_path)
    draw_photos(tmp_path / "photos", ["eel"], 1)
    shown = call("learn", tmp_path / "photos", *settings)
    assert "100.0% on 40 photos, by cross-validation (95% interval 91.2" in shown.stdout
    assert "No figure covers 1 class with one photo: eel." in shown.stdout
    assert not any(word in shown.stdout + shown.stderr for word in ("task", "erding", "oise"))
    summary = json.loads(call("runs", "show", "photos", "--json").stdout)
    assert (summary["scored_on"], summary["buffer"]["eel"]) == ("cross-validation", 1)
    (prediction,) = birt_engine.predict("photos", draw_photos(tmp_path / "t", ["eel"], 1, seed=1))
    assert next(iter(prediction.probabilities)) == "eel"


def test_a_taken_or_unusable_name_and_a_benchmarks_keys_are_refused(shop, shop_root):
    photos = shop_root / "photos"
    for name, message in [
        ("shop", "already a model"),
        ("../x", "cannot be"),
        ("latest", "cannot be"),
    ]:
        with pytest.raises(InputError, match=message):
            birt_engine.learn(photos, name=name)
    for key, value in [("data.tasks", 2), ("method", "er"), ("memory.codec", "product")]:
        with pytest.raises(InputError, match=f"{key}: "):
            birt_engine.learn(photos, {key: value})
    assert plan_learning(shutil.copytree(photos, shop_root / "again" / "shop")).model == "shop-2"
    assert len(birt_engine.list_runs()) == 1


def test_an_unreadable_photo_is_named_and_leaves_nothing(tmp_path):
    settings = model_settings(tmp_path)
    (tmp_path / "photos" / "ant" / "broken.png").write_bytes(b"no picture")
    with pytest.raises(InputError, match=r"broken\.png cannot be read"):
        birt_engine.learn(tmp_path / "photos", settings)
    assert (birt_engine.list_runs(), birt_engine.list_models()) == ([], [])


def test_it_stops_and_resumes_to_the_same_model(shop, shop_root):
    settings, test = model_settings(shop_root), shop_root / "test"
    run = plan_learning(shop_root / "photos", settings, name="again", test=test).make_run()
    assert carry_on(run, 7).status == "stopped"
    assert [model.name for model in birt_engine.list_models()] == ["shop"]
    assert (
        birt_engine.resume(run).weights_sha256
        == birt_engine.open_run(shop).summary().weights_sha256
    )
    assert birt_engine.open_run("again").id == run.id


def test_past_its_budget_small_classes_keep_their_rows(tmp_path):
    model_settings(tmp_path)
    draw_photos(tmp_path / "photos", ["eel"], 2)
    summary = photo_model(tmp_path, {"memory.size": 22})
    assert list(summary.buffer.values()) == [5, 5, 5, 5, 2]
    assert any("rows for only 22 of the photos" in text for text in summary.warnings)


def test_near_duplicates_share_a_fold_and_a_class_never_fills_one():
    bursts = torch.eye(6).repeat_interleave(3, dim=0)
    features = torch.cat([bursts, torch.ones(4, 6) / 6**0.5, torch.eye(6)[:1]])
    folds = folds_of(features, torch.tensor([0] * 18 + [1] * 4 + [2]))
    assert all(len(burst.unique()) == 1 for burst in folds[:18].split(3))
    assert (len(folds[:18].unique()), folds[22]) == (5, NO_FOLD)
    assert len(folds[18:22].unique()) > 1


def test_the_temperature_undoes_overconfidence():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(4000, 5, generator=generator)
    labels = logits.softmax(dim=1).multinomial(1, generator=generator).flatten()
    assert best_temperature(2.5 * logits, labels) == pytest.approx(2.5, rel=0.08)
