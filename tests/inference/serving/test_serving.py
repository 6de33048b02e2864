"""Following versions, keeping doubtful photos, and stopping."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import birt_engine
from birt_engine.inference.serving import doubtful, live_model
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
    birt_engine.use_version(shop, 2)
    wait_until(lambda: "Still serving version 1" in caplog.text)
    assert (version_at(address, photo), caplog.text.count("weights.safetensors")) == (1, 1)
    second.weights_path.write_bytes(weights)
    monkeypatch.setattr(live_model, "RETRY_SECONDS", 0)
    wait_until(lambda: version_at(address, photo) == 2)
    birt_engine.delete_model(shop)
    wait_until(lambda: "No model shop" in caplog.text)
    assert version_at(address, photo) == 2


def test_doubtful_photos_are_kept_once_and_up_to_a_size(
    serve, shop, photo, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(doubtful, "RECOUNT_SECONDS", -1)
    monkeypatch.setattr(doubtful, "SURE_FROM", 0)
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
    monkeypatch.setattr(doubtful, "SURE_FROM", 1.1)
    assert kept_after(photo.read_bytes()) == {photo.read_bytes()}
    folder.rename(tmp_path / "moved")
    folder.touch()  # so that nothing can be saved
    assert kept_after(strange[2]) == set()
