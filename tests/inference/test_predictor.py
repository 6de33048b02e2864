"""The loaded predictor, the cache behind `predict`, and the ONNX export of a model."""

import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import ExifTags, Image

import birt_engine
from birt_engine import InputError
from birt_engine.inference import onnx_export
from birt_engine.inference.predictor import Predictor
from birt_engine.training import hardware
from birt_engine.training.learner.saved_model import TrainedModel
from tests.photos import draw_photos, photo_model
from tests.support import call
from tests.training.accelerator import META, playing_a_gpu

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
    arrays = np.stack([Image.open(file) for file in files])
    inputs += [arrays, list(arrays / 255)]
    with ThreadPoolExecutor(3) as pool:
        by_path, *others = pool.map(predictor.predict, inputs)
    for found in (by_path, *others):
        assert_alike(found, expected)
    assert [each.path for each in by_path] == [each.path for each in expected]
    assert_alike(predictor.predict(files[0].read_bytes()), expected[:1])
    assert not home.exists()
    with pytest.raises(InputError, match="not an image"):
        predictor.predict(b"text")
    assert_alike(predictor.predict(arrays[0]), expected[:1])
    for array in (arrays[0].transpose(2, 0, 1), arrays[0] - 300.0):
        with pytest.raises(InputError, match="height, width, 3"):
            predictor.predict(array)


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
    birt_engine.export_onnx("shop", ".", photo_features=codec == "int8")
    assert Path("model.onnx.data").exists() == (codec == "int8")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.open(files[0]).resize((400, 300)).save("photo.jpg", exif=exif)
    page, snippet = (ROOT / "docs" / "using-a-model.md").read_text(encoding="utf-8"), {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1], snippet)
    files = ["photo.jpg", *files]
    images = np.stack([snippet["prepare"](file) for file in files])
    ours = birt_engine.load_model("shop").read(files)
    assert np.array_equal((255 * images).round(), ours)
    rows, unknown = snippet["session"].run(None, {"images": images})
    predictor = birt_engine.load_predictor("shop")
    assert predictor.model.temperature != 1
    photos = len(predictor.model.nearest_row.rows)
    shapes = [each.dims for each in onnx.load("model.onnx").graph.initializer]
    assert any(photos in shape for shape in shapes) == (codec == "int8")  # only if asked for
    expected = predictor.predict(files)
    assert unknown.tolist() == [each.unknown for each in expected]
    assert set(unknown) == {True, False}
    for row, each in zip(rows, expected, strict=True):
        named = dict(zip(predictor.class_names, row, strict=True))
        assert named == pytest.approx(each.probabilities, abs=2e-3)


def test_an_onnx_export_overwrites_no_file_of_the_users(shop, tmp_path):
    (tmp_path / "model.onnx").write_text("my own")
    with pytest.raises(InputError, match="already exists"):
        birt_engine.export_onnx(shop, tmp_path)


def test_only_versions_of_one_model_share_g(shop, finished_photo_run):
    first = birt_engine.load_predictor(shop)
    birt_engine.edit(shop, rename={"bee": "wasp"}, force=True)
    assert Predictor(birt_engine.open_run("shop@2"), previous=first).encode is first.encode
    assert Predictor(finished_photo_run, previous=first).encode != first.encode


@pytest.mark.parametrize("command", ["predict", "sort", "evaluate"])
def test_a_full_gpu_is_a_message_and_its_memory_is_given_back(shop, files, monkeypatch, command):
    def exhaust(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    steps = []
    monkeypatch.setattr(hardware, "pick_device", lambda name: torch.device(name))
    monkeypatch.setattr(hardware.Hardware, "configure", lambda *_: None)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: steps.append("emptied"))
    monkeypatch.setattr(TrainedModel, "to", lambda _, device: steps.append(device.type))
    monkeypatch.setattr(TrainedModel, "cpu", lambda _: steps.append("cpu"))
    monkeypatch.setattr(TrainedModel, "answer", exhaust)
    outcome = call(command, shop, files[0].parents[1], "--device", "cuda")
    assert (outcome.status, "use --device cpu" in outcome.stderr) == (2, True)
    assert steps == ["cuda", "cpu", "emptied"]


def test_one_thread_uses_mps(shop, files, monkeypatch):
    threads, answer = set(), TrainedModel.answer
    monkeypatch.setattr(hardware, "pick_device", lambda name: torch.device(name))
    monkeypatch.setattr(TrainedModel, "to", lambda *_: threads.add(threading.get_ident()))
    monkeypatch.setattr(
        TrainedModel, "answer", lambda *args: threads.add(threading.get_ident()) or answer(*args)
    )
    predictors = [birt_engine.load_predictor(shop, device="mps") for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda predictor: predictor.predict(files), predictors * 2))
    assert len(threads) == 1


def test_every_use_answers_on_a_gpu_as_on_the_cpu(tmp_path, files, monkeypatch):
    photo_model(tmp_path, {"model.encoder_precision": "fp32"}, tested=False)

    def answers(device):
        folder, on = files[0].parent, {"device": device}
        scored = birt_engine.evaluate("shop", tmp_path / "photos", corruptions=True, **on)
        return [
            *scored.corruptions.values(),
            birt_engine.predict("shop", folder, **on)[0].probability,
            birt_engine.load_predictor("shop", **on).predict(files)[0].probability,
            birt_engine.sort("shop", folder, **on)[0].novelty,
        ]

    expected = answers("cpu")
    monkeypatch.setattr(hardware, "pick_device", lambda _: META)
    with playing_a_gpu(monkeypatch):
        assert answers("cuda") == pytest.approx(expected, abs=1e-3)
