"""Following versions, keeping doubtful photos, and stopping."""

import threading
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

import birt_engine
from birt_engine.inference.prediction import Prediction
from birt_engine.inference.predictor import Predictor
from birt_engine.inference.serving import doubtful, limits, live_model
from birt_engine.inference.serving.metrics import DriftWatch
from birt_engine.runs import promise
from birt_engine.runs.model_file import updating_model
from tests.inference.serving.asking import ask, scores, wait_until
from tests.photos import draw_photos


@pytest.fixture
def photo(shop_root):
    return shop_root / "test" / "bee" / "0.png"


def version_at(address, photo):
    return ask(address, photo.read_bytes())[1][0]["version"]


def test_each_answer_is_wholly_of_the_version_that_it_names(serve, shop, photo, tmp_path):
    birt_engine.teach(shop, draw_photos(tmp_path / "more", ["eel"]), force=True)
    birt_engine.edit(shop, rename={"bee": "wasp"}, force=True)
    expected = {n: birt_engine.predict(f"{shop}@{n}", photo)[0].probabilities for n in (1, 2, 3)}
    address, fixed, done, answers = serve(shop), serve(f"{shop}@3"), threading.Event(), []

    def keep_asking():
        while not done.is_set():
            answers.append(ask(address, photo.read_bytes()))

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(keep_asking) for _ in range(3)]
        try:
            for version in (1, 2, 3, 1):
                birt_engine.use_version(shop, version)
                wait_until(lambda n=version: answers and answers[-1][1][0]["version"] == n)
        finally:
            done.set()
    assert [client.exception() for client in clients] == [None] * 3
    for status, answer in answers:
        assert status == 200
        assert scores(answer) == pytest.approx(expected[answer[0]["version"]], abs=1e-5)
    assert version_at(fixed, photo) == 3


def test_the_last_good_version_goes_on(serve, shop, photo, home, caplog, monkeypatch):
    second = birt_engine.open_run(birt_engine.edit(shop, rename={"bee": "wasp"}, force=True).id)
    weights = second.weights_path.read_bytes()
    birt_engine.use_version(shop, 1)
    address = serve(shop)
    second.weights_path.unlink()
    second.weights_path.write_bytes(weights[:-1])
    with updating_model(shop) as model:  # `use_version` would refuse it
        model.in_use = 2
    wait_until(lambda: "Still serving version 1" in caplog.text)
    assert (version_at(address, photo), caplog.text.count("weights.safetensors")) == (1, 1)
    second.weights_path.write_bytes(weights)
    monkeypatch.setattr(live_model, "RETRY_SECONDS", 0)
    wait_until(lambda: version_at(address, photo) == 2)
    birt_engine.delete_model(shop)
    wait_until(lambda: "shop was deleted" in caplog.text)
    assert ask(address, photo.read_bytes()) == (503, {"error": "The model shop was deleted."})
    paths = ("/v2/health/live", "/v2/health/ready", "/v2/models/shop/ready")
    assert [ask(address, path=path)[0] for path in paths] == [200, 503, 503]


def test_mounted_in_another_application_it_follows_versions(shop, photo, monkeypatch):
    monkeypatch.setattr(live_model, "POLL_SECONDS", 0.01)
    outer = Starlette(routes=[Mount("/{model}/{version}", birt_engine.serving_app(shop))])
    with TestClient(outer, "http://localhost/a/b") as client:
        assert client.get("/v2/models/shop/versions/1/ready").status_code == 200
        birt_engine.edit(shop, rename={"bee": "wasp"}, force=True)
        wait_until(lambda: "wasp" in client.post("/predict", content=photo.read_bytes()).text)


def test_large_pictures_take_turns_while_small_ones_go_on(serve, shop, photo, monkeypatch):
    monkeypatch.setattr(limits, "LARGE_PIXELS", 1000)
    Image.new("RGB", (40, 40)).save(large := BytesIO(), "PNG")
    address, predict = serve(shop), Predictor.predict
    decoding, may_end = [], threading.Event()

    def slow_if_large(predictor, images):
        if images == [large.getvalue()]:
            decoding.append(True)
            may_end.wait()
        return predict(predictor, images)

    monkeypatch.setattr(Predictor, "predict", slow_if_large)
    with ThreadPoolExecutor(4) as pool:
        waiting = [pool.submit(ask, address, large.getvalue()) for _ in range(4)]
        try:
            wait_until(lambda: decoding)
            assert (ask(address, photo.read_bytes())[0], len(decoding)) == (200, 1)
        finally:
            may_end.set()
    assert [each.result()[0] for each in waiting] == [200] * 4


def test_prometheus_reads_the_metrics_and_drift_is_logged_once(shop, photo, tmp_path, caplog):
    birt_engine.edit(shop, rename={"bee": 'a "b"\\'}, force=True)
    strange = (draw_photos(tmp_path, ["grey"], 1) / "grey" / "0.png").read_bytes()
    with TestClient(birt_engine.serving_app(shop), "http://localhost") as client:
        for body in [photo.read_bytes()] * 10 + [b"text"] + [strange] * 30:
            client.post("/predict", content=body)
        families = text_string_to_metric_families(client.get("/metrics").text)
    samples = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert samples["birt_answers_total", 'a "b"\\'] >= 10
    assert samples["birt_model_version", shop, birt_engine.open_run(shop).id] == 2
    assert samples["birt_refusals_total", "400"] == 1
    expected = {"unknown_share": 0.75, "expected_unknown_share": 0.05, "drift": 1}
    expected |= {"unknown_answers_total": 30, "latency_seconds_count": 40}
    assert {name: samples[f"birt_{name}",] for name in expected} == expected
    assert 0 <= samples["birt_expected_doubtful_share",] <= 1
    assert not any(name.endswith("_created") for name, *_ in samples)
    assert caplog.text.count("Drift") == 1


@pytest.mark.parametrize(("share", "drifts"), [(0.05, False), (0.1, False), (0.4, True)])
def test_only_a_clear_excess_of_unknown_photos_is_drift(share, drifts, caplog):
    watch, flags = DriftWatch(0.05), np.random.default_rng(0).random(100 if drifts else 2000)
    for is_unknown in flags < share:
        watch.add(Prediction("", {}, is_unknown, is_unknown))
    assert ("Drift" in caplog.text) == drifts


def test_doubtful_photos_are_kept_once_and_up_to_a_size(
    serve, shop, photo, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(doubtful, "RECOUNT_SECONDS", -1)
    monkeypatch.setattr(promise, "DOUBTFUL_BELOW", 0)
    strange = [file.read_bytes() for file in draw_photos(tmp_path, ["grey"], 3).glob("grey/*")]
    folder = tmp_path / "kept"
    address = serve(shop, keep_doubtful=folder, keep_mb=2.5e-6 * len(strange[0]))

    def kept_after(*files):
        assert {ask(address, file)[0] for file in files} == {200}
        return {file.read_bytes() for file in folder.glob("*.png")}

    assert kept_after(photo.read_bytes(), strange[0], *strange) == set(strange[:2])
    assert "its limit" in caplog.text
    for file in folder.iterdir():
        file.unlink()
    monkeypatch.setattr(promise, "DOUBTFUL_BELOW", 1.1)
    assert kept_after(photo.read_bytes()) == {photo.read_bytes()}
    folder.rename(tmp_path / "moved")
    folder.touch()  # so that nothing can be saved
    assert kept_after(strange[2]) == set()
