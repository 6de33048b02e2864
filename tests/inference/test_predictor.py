"""The loaded predictor, the cache behind `predict`, and the ONNX export of a model."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import birt_engine
from birt_engine import InputError
from birt_engine.config.schema.data import Data
from birt_engine.data.images.pictures import read_picture
from birt_engine.inference import onnx_export
from birt_engine.inference.predictor import Predictor
from tests.photos import draw_photos, photo_model

ROOT = Path(__file__).parents[2]


def assert_alike(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert one.probabilities == pytest.approx(other.probabilities, abs=1e-5)
        assert one.unknown == other.unknown


@pytest.fixture
def files(tmp_path):
    return sorted(draw_photos(tmp_path / "new", ["cow", "grey"], 2, seed=5).glob("*/*"))


def test_paths_bytes_and_images_agree_in_any_thread(finished_photo_run, files, home):
    run = finished_photo_run
    predictor, expected = birt_engine.load_predictor(run.id), birt_engine.predict(run, files)
    shutil.rmtree(home)
    inputs = [files, [file.read_bytes() for file in files], map(Image.open, files)]
    with ThreadPoolExecutor(3) as pool:
        by_path, *others = pool.map(predictor.predict, inputs)
    for found in (by_path, *others):
        assert_alike(found, expected)
    assert [each.path for each in by_path] == [each.path for each in expected]
    assert_alike(predictor.predict(files[0].read_bytes()), expected[:1])
    assert not home.exists()
    with pytest.raises(InputError, match="not an image"):
        predictor.predict(b"text")


def test_predict_encodes_a_photo_once_and_needs_no_cache(
    finished_photo_run, files, home, monkeypatch
):
    run = finished_photo_run
    expected = birt_engine.predict(run, files)
    with monkeypatch.context() as patch:
        for module in ("training.learner.encoded_cache", "training.learner.saved_model"):
            patch.setattr(f"birt_engine.{module}.storing_encoder", None)
        assert birt_engine.predict(run, files) == expected
    shutil.rmtree(home / "cache")
    (home / "cache").touch()
    assert_alike(birt_engine.predict(run, files), expected)


@pytest.mark.parametrize(("codec", "resize"), [("int4", "squeeze"), ("int8", "crop")])
def test_the_onnx_snippet_answers_as_a_model_does(tmp_path, monkeypatch, files, codec, resize):
    settings = {"model.encoder_precision": "fp32", "memory.codec": codec, "data.resize": resize}
    photo_model(tmp_path, settings, tested=False)
    monkeypatch.chdir(tmp_path)
    if codec == "int8":
        monkeypatch.setattr(onnx_export, "MOST_INLINE_BYTES", 0)
    birt_engine.export_onnx("shop", ".")
    assert Path("model.onnx.data").exists() == (codec == "int8")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.open(files[0]).resize((400, 300)).save("photo.jpg", exif=exif)
    page, snippet = (ROOT / "docs" / "onnx.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], snippet)
    files = ["photo.jpg", *files]
    images = np.stack([snippet["prepare"](file) for file in files])
    ours = [read_picture(file, 16, 3, Data(resize=resize)) for file in files]
    assert np.array_equal((255 * images).round(), ours)
    rows, unknown = snippet["session"].run(None, {"images": images})
    predictor = birt_engine.load_predictor("shop")
    assert predictor.model.temperature != 1
    expected = predictor.predict(files)
    assert unknown.tolist() == [each.unknown for each in expected]
    assert set(unknown) == {True, False}
    for row, each in zip(rows, expected, strict=True):
        named = dict(zip(predictor.class_names, row, strict=True))
        assert named == pytest.approx(each.probabilities, abs=2e-3)


def test_only_versions_of_one_model_share_g(tmp_path, finished_photo_run):
    photo_model(tmp_path, tested=False)
    first = birt_engine.load_predictor("shop")
    birt_engine.edit("shop", rename={"bee": "wasp"}, force=True)
    assert Predictor(birt_engine.open_run("shop@2"), first).encode is first.encode
    assert Predictor(finished_photo_run, first).encode != first.encode
