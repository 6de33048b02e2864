"""Unknown and doubtful answers: the promised error rate, and what sets the thresholds."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from starlette.testclient import TestClient

import birt_engine
from birt_engine.models.small_details import shrinking_note
from birt_engine.runs.promise import Outcome, certify
from birt_engine.training.learner.scoring import Answers, promise_for, unknown_across_folds
from tests.photos import draw_photos, photo_model, photo_run
from tests.support import call


@pytest.mark.parametrize(("max_error", "needed"), [(0.05, 45), (0.02, 114)])
def test_too_few_photos_promise_nothing_and_say_how_many_would(max_error, needed):
    perfect = [Outcome(0.99, True)] * needed
    assert certify(perfect, max_error).doubtful_below == 0.99
    short = certify(perfect[1:], max_error)
    assert (short.doubtful_below, f"at least {needed} " in short.describe()) == (None, True)
    assert "wrong too often" in certify([Outcome(0.99, False)] * 200, max_error).describe()


@pytest.mark.parametrize("understatement", [1, 3])
def test_the_promise_is_broken_at_most_one_time_in_ten(understatement):
    """An answer of doubt d is wrong with the chance 0.3 d, which the model may understate."""
    rng, errors, scale = np.random.default_rng(0), [], 0.3 / understatement
    for _ in range(300):
        doubts, chance = rng.random((2, 400))
        outcomes = map(Outcome, 1 - scale * doubts, (chance >= 0.3 * doubts).tolist())
        if below := certify(list(outcomes), 0.05).doubtful_below:
            errors.append(0.3 * (1 - below) / scale / 2)
    assert len(errors) > (100 if understatement == 1 else 0)
    assert np.sum(np.array(errors) > 0.05) <= 30


def test_a_group_counts_once_and_an_unknown_photo_not_at_all():
    answers = Answers(torch.tensor([[5.0, 0.0]] * 100), torch.arange(100.0))
    labels, pairs = torch.zeros(100, dtype=torch.int64), [row // 2 for row in range(100)]
    promise = promise_for(answers, labels, pairs, ["a", "b"], 10, 0.05)
    assert (promise.photos, promise.answered_by_class) == (45, {"a": 90})


def test_photos_that_set_the_threshold_are_judged_without_their_own_fold():
    familiarity, folds = torch.arange(100.0), torch.arange(100) // 20  # one fold is unlike the rest
    assert sum(unknown_across_folds(familiarity, folds, 0.05).values()) == 20


def test_every_command_marks_answers_by_the_promise(tmp_path):
    photo_model(tmp_path, {"model.encoder_precision": "fp32", "keep.max_error": 0.02})
    files = sorted(draw_photos(tmp_path / "new", ["bee", "cow", "grey"], 4, seed=5).glob("*/*"))
    assert all(each.doubtful for each in birt_engine.predict("shop", files))
    assert "at least 114 " in call("evaluate", "shop").stdout
    birt_engine.teach("shop", [], {"keep.max_error": 0.5})
    promise = json.loads(call("evaluate", "shop", "--json").stdout)["promise"]
    assert list(promise["answered_by_class"]) == ["ant", "bee", "cow", "dog"]
    predictions = birt_engine.predict("shop", files)
    expected = [p.unknown or p.probability < promise["doubtful_below"] for p in predictions]
    assert [each.doubtful for each in predictions] == expected
    assert set(expected) == {True, False}
    by_path = {photo.path: photo.doubtful for photo in birt_engine.sort("shop", tmp_path / "new")}
    assert [by_path[str(file)] for file in files] == expected
    with TestClient(birt_engine.serving_app("shop"), "http://localhost") as client:
        served = [client.post("/predict", content=file.read_bytes()).json() for file in files]
    assert [answer[0]["doubtful"] for answer in served] == expected
    exported = birt_engine.export_onnx("shop", tmp_path, photo_features=True)
    images = {"images": (birt_engine.load_model("shop").read(files) / 255).numpy()}
    assert onnxruntime.InferenceSession(exported).run(["doubtful"], images)[0].tolist() == expected


def test_a_plain_run_promises_from_its_held_out_images(tmp_path):
    promise = photo_run(tmp_path, {"keep.max_error": 0.5}).evaluation().promise
    assert 0 < promise.photos <= 8
    assert promise.doubtful_below is not None


@pytest.mark.parametrize("kind", ["refitted", "past its budget", "a run's"])
def test_test_photos_change_the_score_and_no_answer(tmp_path, kind):
    if kind == "a run's":
        birt_engine.add_model(photo_run(tmp_path), "shop")
    else:
        budget = {"memory.bytes": None, "memory.size": 24} if kind == "past its budget" else {}
        photo_model(tmp_path, budget, tested=False)
    odd = draw_photos(tmp_path / "odd", ["grey"], 30)
    (odd / "grey").rename(odd / "ant")
    before = birt_engine.predict("shop", odd)
    assert all(each.unknown for each in before)
    birt_engine.teach("shop", [], test=odd, force=True)
    assert birt_engine.predict("shop", odd) == before
    assert birt_engine.evaluate("shop").figures()["class_flagged_unknown"]["ant"] > 90
    birt_engine.teach("shop", draw_photos(tmp_path / "more", ["bee"], 5, seed=3), force=True)
    assert np.mean([each.unknown for each in birt_engine.predict("shop", odd)]) > 0.9


def test_photos_that_are_shrunk_far_are_remarked_on(tmp_path):
    Image.new("L", (2048, 1000)).save(file := tmp_path / "large.png")
    assert "shrunk 9 times, from 2,048 pixels to 224" in shrinking_note([str(file)], 224)
    assert shrinking_note([str(file), "gone.png"], 600) is None
