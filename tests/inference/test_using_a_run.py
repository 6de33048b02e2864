"""Predicting, evaluating, exporting and looking inside."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import birt_engine
from birt_engine import InputError
from birt_engine.runs.assessment import Assessment, Verdict
from birt_engine.training.learner.scoring import threshold_for
from tests.photos import draw_photos, photo_run
from tests.stepping import FAST_RECIPE
from tests.support import call, tiny_preset

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1-results"


def test_figures_follow_from_the_verdicts():
    rows = [("a", "a", 0.9), ("a", "a", 0.9), ("a", "b", 0.9), ("b", "a", 0.5), ("x", "a", 0.5)]
    verdicts = [Verdict(f"{n}.png", *row, unknown=n >= 3) for n, row in enumerate(rows)]
    figures = Assessment(class_names=["a", "b", "c"], verdicts=verdicts, source="").figures()
    assert (figures["images"], figures["accuracy"]) == (4, 50)
    assert figures["class_accuracy"] == pytest.approx({"a": 200 / 3, "b": 0})
    assert figures["balanced_accuracy"] == pytest.approx(100 / 3)
    assert figures["confusion"] == {"a": {"a": 2, "b": 1}, "b": {"a": 1}}
    assert figures["confusions"][0] == {"true": "a", "predicted": "b", "files": ["2.png"]}
    assert figures["calibration_error"] == pytest.approx((3 * (90 - 200 / 3) + 50) / 4)
    assert (figures["flagged_unknown"], figures["flagged_unknown_of_other_classes"]) == (25, 100)
    assert figures["class_flagged_unknown"] == figures["class_doubtful"] == {"a": 0, "b": 100}
    assert figures["class_precision"] == pytest.approx({"a": 200 / 3, "b": 0})
    assert (figures["doubtful"], figures["answered_error"]) == pytest.approx((25, 100 / 3))


@pytest.mark.parametrize("count", [4, 19, 60, 400])
def test_the_threshold_flags_at_most_its_share_of_new_images(count):
    draws = torch.randn(2000, count + 1, generator=torch.Generator().manual_seed(0))
    flagged = np.mean([float(row[-1]) < threshold_for(row[:-1], 0.05) for row in draws])
    assert 0.02 < flagged < 0.062
    assert threshold_for(draws[0, :3], 0.05) is threshold_for(draws[0], 0) is None


def test_predict_flags_the_unknown_and_loses_nothing_to_a_bad_file(tmp_path, finished_photo_run):
    run, folder = finished_photo_run, draw_photos(tmp_path / "new", ["cow", "=grey"], 1, seed=5)
    (folder / "cow" / "bad.jpg").write_bytes(b"")
    outcome = call("predict", run.id, folder, "--json")
    unknown = {
        Path(each["path"]).parent.name: each["unknown"] for each in json.loads(outcome.stdout)
    }
    assert unknown == {"cow": False, "=grey": True}
    assert (outcome.status, "bad.jpg" in outcome.stderr) == (2, True)
    rows = list(csv.DictReader(io.StringIO(call("predict", run.id, folder, "--csv").stdout)))
    assert [row["unknown"] for row in rows] == ["true", "false"]
    assert rows[1]["class"] == "cow"
    assert "unknown" in call("predict", run.id, folder / "=grey").stdout
    with pytest.raises(InputError, match=r"bad\.jpg"):
        birt_engine.predict(run, folder)


def test_evaluating_on_another_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")  # so that no path is folded
    run, folder = (
        photo_run(tmp_path),
        draw_photos(tmp_path / "new", ["bee", "cow", "eel"], 3, seed=5),
    )
    misfiled = shutil.move(folder / "bee" / "0.png", folder / "cow" / "bee.png")
    outcome = call("evaluate", run.id, folder, "--json", "--corruptions", "--out", tmp_path / "out")
    figures = json.loads(outcome.stdout)
    assert figures["confusion"] == {"bee": {"bee": 2}, "cow": {"cow": 3, "bee": 1}}
    assert figures["confusions"] == [{"true": "cow", "predicted": "bee", "files": [str(misfiled)]}]
    assert figures["corruptions"]["none"] == figures["accuracy"] == pytest.approx(500 / 6)
    assert "eel" in figures["warnings"][-1]
    assert len((tmp_path / "out" / "images.csv").read_text().splitlines()) == 10
    assert len(list((tmp_path / "out").glob("*.png"))) == 3
    assert str(misfiled) in call("evaluate", run.id, folder).stdout
    assert "trained on" in birt_engine.evaluate(run, tmp_path / "photos").warnings[-1]
    with pytest.raises(InputError, match="knows none of the classes"):
        birt_engine.evaluate(run, draw_photos(tmp_path / "others", ["eel", "fox"]))


def test_the_report_shows_names_as_text_and_spares_a_users_file(shop, tmp_path):
    markup, folder, out = "<i>&amp;", draw_photos(tmp_path / "new", ["bee", "cow"], 2), tmp_path
    birt_engine.edit(shop, rename={"bee": markup}, force=True)
    shutil.move(folder / "bee" / "0.png", folder / "cow" / "misfiled.png")
    assert [call("evaluate", shop, folder, "--out", out).status for _ in range(2)] == [0, 0]
    page = (out / "report.html").read_text(encoding="utf-8")
    assert ("<i>&" in page, page.count("data:image/jpeg")) == (False, 1)
    for words in ("cow taken for &lt;i&gt;&amp;amp;: 1 image", "95% interval", "2 (in use)"):
        assert words in page
    (out / "images.csv").write_text("my own")
    outcome = call("evaluate", shop, "--out", out)
    assert (outcome.status, "images.csv already exists" in outcome.stderr) == (2, True)
    assert (out / "images.csv").read_text() == "my own"
    assert (out / "report.html").read_text(encoding="utf-8") == page


def test_corruptions_hurt_a_model_of_digits():
    preset = birt_engine.load_preset("digits", {"data.tasks": 1, "training.epochs": 3})
    summary = birt_engine.train(preset)
    found = birt_engine.evaluate(summary.id, corruptions=True).corruptions
    assert found["none"] == pytest.approx(summary.last_accuracy)
    assert found["noise, strong"] < found["none"] > found["lighting, dark"]


def test_a_run_of_format_1_is_evaluated_anew_and_has_no_threshold(tmp_path):
    run = birt_engine.open_run(shutil.copytree(FORMAT_1 / "finished", tmp_path / "run"))
    assert birt_engine.evaluate(run).accuracy == pytest.approx(run.summary().last_accuracy)
    assert birt_engine.predict(run, FORMAT_1 / "image.png")[0].unknown is None
    assert list(birt_engine.attention_maps(run, FORMAT_1 / "image.png")) == ["semantic"]


@pytest.mark.parametrize("kind", ["patches", "conv"])
def test_onnxruntime_gives_predicts_probabilities(tmp_path, kind):
    import onnxruntime

    recipe = FAST_RECIPE if kind == "conv" else {"keep.unknown_share": 0}
    run = birt_engine.train(tiny_preset(recipe | {"model.blocks": 2, "data.tasks": 1})).id
    pixels = np.random.default_rng(0).integers(256, size=(3, 8, 8, 1), dtype=np.uint8)
    files = [tmp_path / f"{n}.png" for n in range(3)]
    for picture, file in zip(pixels, files, strict=True):
        Image.fromarray(picture.squeeze()).save(file)
    outcome = call("runs", "export", run, "--format", "onnx", "--out", tmp_path / "out")
    assert (outcome.status, outcome.stderr) == (0, "")
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["model.onnx"]
    session = onnxruntime.InferenceSession(tmp_path / "out" / "model.onnx")
    names = json.loads(session.get_modelmeta().custom_metadata_map["class_names"])
    rows, unknown = session.run(
        None, {"images": pixels.transpose(0, 3, 1, 2).astype(np.float32) / 255}
    )
    expected = birt_engine.predict(run, files)
    assert (expected[0].unknown is None) == (kind == "patches")
    assert unknown.tolist() == [bool(each.unknown) for each in expected]
    for row, each in zip(rows, expected, strict=True):
        assert dict(zip(names, row, strict=True)) == pytest.approx(each.probabilities, abs=1e-3)


@pytest.mark.parametrize("pretrained", [True, False])
def test_each_model_has_an_attention_map(tmp_path, pretrained):
    run = photo_run(tmp_path, {"consolidation.decay": 0.99}, pretrained)
    maps = birt_engine.attention_maps(run, tmp_path / "photos" / "ant" / "0.png")
    assert list(maps) == ["working", "semantic"]
    assert (np.shape(maps["working"]), np.sum(maps["working"])) == ((4, 4), pytest.approx(1))
    assert maps["working"] != maps["semantic"]
