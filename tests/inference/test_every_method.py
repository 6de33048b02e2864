"""Every method and every stem, with every command that takes a finished run."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from starlette.testclient import TestClient

import birt_engine
from tests.photos import draw_photos, photo_run
from tests.stepping import FAST_RECIPE, FILTERS
from tests.support import tiny_preset

QUICK = {"data.tasks": 2, "training.min_steps": 2, "model.encoder_precision": "fp32"}
# Tracing takes seconds, so ONNX is tried with the methods that add modules of their own.
EXPORTED = {"fecam", "l2p", "ranpac"}


@pytest.mark.parametrize("method", [each["name"] for each in birt_engine.list_methods()])
def test_all_commands_give_the_answers_that_the_run_was_scored_on(tmp_path, method):
    run = photo_run(tmp_path, QUICK | {"method": method, "model.encoder_blocks": 1})
    expected = {verdict.file: verdict.confidence for verdict in run.evaluation().verdicts}
    folder, first = tmp_path / "photos", next(iter(expected))
    found = [
        {each.path: each.probability for each in birt_engine.predict(run, folder)},
        {each.path: each.probability for each in birt_engine.sort(run, folder)},
        {each.file: each.confidence for each in birt_engine.evaluate(run, folder).verdicts},
    ]
    for answers in found:
        assert {file: answers[file] for file in expected} == pytest.approx(expected, abs=2e-3)
    (explanation,) = birt_engine.explain(run, first)
    assert np.max(explanation.map) == 1
    with TestClient(birt_engine.serving_app(run), "http://localhost") as client:
        served = client.post("/predict", content=Path(first).read_bytes())
    probabilities = [served.json()[0]["score"]]
    if method in EXPORTED:
        session = onnxruntime.InferenceSession(birt_engine.export_onnx(run, tmp_path))
        images = (birt_engine.load_model(run).read([first]) / 255).numpy()
        probabilities.append(session.run(None, {"images": images})[0].max())
    assert probabilities == pytest.approx([expected[first]] * len(probabilities), abs=5e-3)


@pytest.mark.parametrize("stem", [{}, FAST_RECIPE, FILTERS, FILTERS | {"model.blocks": 0}])
def test_a_run_from_scratch_sorts_and_explains(tmp_path, stem):
    short = {"data.tasks": 1, "training.epochs": 1, "finetune.epochs": 0}
    ridge = {"method": "ranpac", "ranpac.features": 20} if stem.get("model.blocks") == 0 else {}
    run = birt_engine.train(tiny_preset(stem | short | ridge)).id
    folder = draw_photos(tmp_path / "new", ["ant", "bee"], 1)
    explained = {each.path: each for each in birt_engine.explain(run, folder)}
    for photo in birt_engine.sort(run, folder):
        each = explained[photo.path]
        assert (each.class_name, each.similar, np.max(each.map)) == (photo.class_name, [], 1)
