"""Every method and every stem, with every command that takes a finished run."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from starlette.testclient import TestClient

import birt_engine
from tests.photos import photo_run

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
