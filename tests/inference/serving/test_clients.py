"""Real clients get the answers that `predict` gives."""

import base64
import json

import numpy as np
import pytest
import tritonclient.http as triton
from huggingface_hub import InferenceClient

import birt_engine
from tests.inference.serving.asking import ask, scores


@pytest.fixture
def photos(shop_root):
    return [shop_root / "test" / name / "0.png" for name in ("bee", "dog", "fox")]


def test_hugging_faces_client(serve, shop, photos):
    address = serve(shop, token="secret")
    client = InferenceClient(model=f"http://{address}/predict", token="secret")
    for photo, expected in zip(photos, birt_engine.predict(shop, photos), strict=True):
        answer = client.image_classification(photo)
        assert list(scores(answer)) == list(expected.probabilities)
        assert scores(answer) == pytest.approx(expected.probabilities, abs=1e-5)
        assert (answer[0].unknown, answer[0].version) == (expected.unknown, 1)
        assert client.image_classification(photo, top_k=2) == answer[:2]


@pytest.mark.parametrize("binary", [True, False])
def test_tritons_client(serve, shop, photos, binary):
    files = [photo.read_bytes() for photo in photos]
    data = np.array(files if binary else list(map(base64.b64encode, files)), object)
    images = triton.InferInput("images", [3], "BYTES").set_data_from_numpy(data, binary)
    with triton.InferenceServerClient(serve(shop)) as client:
        assert client.is_server_live()
        assert client.is_server_ready()
        assert client.get_server_metadata()["name"] == "birt-tui"
        assert client.get_model_metadata(shop)["versions"] == ["1"]
        asked = [(shop, "1"), (shop, "2"), ("other", "")]
        assert [client.is_model_ready(*each) for each in asked] == [True, False, False]
        result = client.infer(shop, [images], request_id="7")
        only = client.infer(shop, [images], "1", [triton.InferRequestedOutput("label", False)])
        top = triton.InferRequestedOutput("probabilities", class_count=2)
        classes = client.infer(shop, [images], outputs=[top]).as_numpy("probabilities")
        with pytest.raises(triton.InferenceServerException, match="only version 1 of the model"):
            client.infer(shop, [images], "2")
    expected = birt_engine.predict(shop, photos)
    assert (result.get_response()["id"], result.get_response()["model_version"]) == ("7", "1")
    assert result.as_numpy("unknown").tolist() == [each.unknown for each in expected]
    for row, each in zip(result.as_numpy("probabilities"), expected, strict=True):
        named = dict(zip(map(bytes.decode, result.as_numpy("class_names")), row, strict=True))
        assert named == pytest.approx(each.probabilities, abs=1e-5)
    assert only.as_numpy("label").tolist()[:2] == ["bee", "dog"]
    assert only.as_numpy("unknown") is None
    assert result.as_numpy("doubtful").tolist() == [each.doubtful for each in expected]
    score, *named = classes[0, 0].decode().split(":")
    assert (classes.shape, named) == ((3, 2), ["1", "bee"])
    assert float(score) == pytest.approx(expected[0].probability, abs=1e-5)


def test_data_uris_and_nested_data_are_answered(serve, shop, photos):
    uris = [f"data:image/png;base64,{base64.b64encode(p.read_bytes()).decode()}" for p in photos]
    address = serve(shop)
    for body in (uris[0], json.dumps({"inputs": uris[0]})):
        assert ask(address, body)[1][0]["label"] == "bee"
    nested = {"name": "images", "datatype": "BYTES", "shape": [2, 1], "data": [uris[:1], uris[1:2]]}
    body = json.dumps({"inputs": [nested], "outputs": [{"name": "label"}]})
    assert ask(address, body, "/v2/models/shop/infer")[1]["outputs"][0]["data"] == ["bee", "dog"]


def test_a_run_that_belongs_to_no_model_is_served(serve, finished_photo_run, photos):
    run, body = finished_photo_run, {"inputs": base64.b64encode(photos[0].read_bytes()).decode()}
    address = serve(run.id)
    best = ask(address, json.dumps(body))[1][0]
    assert (best["label"], best["version"], best["run"]) == ("bee", None, run.id)
    assert ask(address, path=f"/v2/models/{run.id}/ready") == (200, {"name": run.id, "ready": True})
