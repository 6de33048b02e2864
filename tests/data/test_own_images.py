import json
import shutil
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import birt_engine
from birt_engine import InputError
from birt_engine.data.cache import decoded
from birt_engine.data.tasks.stream import load_stream
from tests.runs.helpers import stopped_run
from tests.support import call, tiny_preset


def paint(root, *class_folders, count=5):
    """Each image is one shade of its own."""
    for number, name in enumerate(class_folders):
        (root / name).mkdir(parents=True)
        for index in range(count):
            Image.new("L", (9 + index, 7), 20 * number + index).save(root / name / f"{index}.PNG")


def preset_for(root, overrides=None):
    own = {"data.dataset": "folder", "data.path": root, "data.tasks": 2, "model.blocks": 2}
    return tiny_preset(own | (overrides or {}))


def load(root, overrides=None):
    return load_stream(preset_for(root, overrides), lambda *_: None)


def shades(images):
    return set(images.pixels.unique().tolist())


@pytest.mark.parametrize(
    ("train", "test"),
    [("train", "test"), ("Train", "VAL"), ("training", "valid"), ("seg_train", "seg_test")],
)
def test_splits_are_found_among_clutter_and_validation_spares_the_test(tmp_path, train, test):
    paint(tmp_path, f"{train}/a", f"{train}/b", f"{test}/a", f"{test}/b")
    paint(tmp_path / train, ".ipynb_checkpoints", "__MACOSX")
    for name in (".DS_Store", "._x.jpg", "Thumbs.db", "README"):
        (tmp_path / train / "a" / name).write_text("clutter")
    (tmp_path / train / "a" / "loop").symlink_to(tmp_path)
    stream, tuning = load(tmp_path), load(tmp_path, {"data.validation_share": 0.4})
    assert (stream.class_names, stream.train.counts(2)) == (["a", "b"], [5, 5])
    assert min(shades(stream.evaluation)) == 40
    assert shades(tuning.train) ^ shades(tuning.evaluation) == shades(stream.train)


def test_class_folders_alone_give_up_a_seeded_share(tmp_path):
    paint(root := tmp_path / "images", "car", "train")
    stream = load(root)
    tuning = load(root, {"data.validation_share": 0.4, "seed": 7})
    assert (stream.train.counts(2), stream.evaluation.counts(2)) == ([4, 4], [1, 1])
    assert "20% of each class" in stream.notes[-1]
    assert shades(tuning.train) ^ shades(tuning.evaluation) == shades(stream.train)


def test_every_fault_is_listed_and_no_run_is_left(tmp_path, home):
    paint(tmp_path, "train/a", "train/b", "test/a", "test/b", "test/stray")
    (tmp_path / "train/hollow").mkdir()
    (tmp_path / "train/a/empty.jpg").touch()
    (tmp_path / "test/b/cut.png").write_bytes((tmp_path / "test/b/0.PNG").read_bytes()[:45])
    with pytest.raises(InputError) as refusal:
        birt_engine.train(preset_for(tmp_path))
    for fault in ("class stray", "class hollow", "empty.jpg", "cut.png"):
        assert fault in refusal.value.message
    assert not list(home.glob("runs/*"))


def test_changed_images_rebuild_the_cache_and_refuse_a_resume_and_moved_ones_do_not(tmp_path):
    paint(root := tmp_path / "images", "a", "b")
    run = stopped_run(preset_for(root), chances=1)
    with mock.patch.object(decoded, "decode", side_effect=AssertionError):
        assert load(root).fingerprint == run.summary().data_fingerprint
    shutil.copytree(root, tmp_path / "moved")
    Image.new("L", (9, 7), 200).save(root / "a/0.PNG")
    with pytest.raises(InputError, match="has changed"):
        birt_engine.resume(run)
    assert call("resume", run.id, "--data-path", tmp_path / "moved").status == 0


def test_tiny_classes_train_and_the_model_predicts_without_the_data(tmp_path):
    paint(root := tmp_path / "images", "train/[bold]x", "train/猫", count=3)
    shutil.copytree(root / "train", root / "test")
    summary = birt_engine.train(preset_for(root, {"memory.size": 40}))
    assert summary.buffer == {"[bold]x": 3, "猫": 3}
    assert len(birt_engine.open_run(summary.id).history().curves[1, "training"]) == 2
    root = root.rename(tmp_path / "new")
    predictions = json.loads(call("predict", summary.id, root / "test", "--json").stdout)
    model = birt_engine.load_model(summary.id)
    expected = model(model.preprocess([predictions[0]["path"]])).softmax(1)[0].tolist()
    by_name = dict(zip(model.class_names, expected, strict=True))
    assert predictions[0]["probabilities"] == pytest.approx(by_name, abs=1e-5)
    right = [f"/{p['class']}/" in p["path"] for p in predictions]
    assert 100 * np.mean(right) == pytest.approx(summary.last_accuracy)
    assert "[bold]x" in call("predict", summary.id, root / "test").stdout
    assert call("predict", summary.id, root / "missing.png").status == 2
