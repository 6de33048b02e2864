"""CIFAR's official layout, and its download from a server on loopback."""

import hashlib
import pickle
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

from birt_engine import InputError
from birt_engine.data.builtin import download as downloading
from birt_engine.data.builtin.cifar import load_cifar

BODY = bytes(100_000)
MD5 = hashlib.md5(BODY).hexdigest()


@pytest.fixture
def server(monkeypatch):
    released, flaky = threading.Event(), iter([BODY[:50_000], b"x" + BODY[1:], BODY])
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(BODY)))
            self.end_headers()
            body = {"/whole": BODY, "/corrupt": b"x" + BODY[1:]}.get(self.path, b"x")
            self.wfile.write(next(flaky) if self.path == "/flaky" else body)
            if self.path == "/stalled":
                released.wait()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{http.server_port}"
        released.set()
        http.shutdown()


@pytest.mark.parametrize("course", ["whole", "flaky"])
def test_a_download_reports_its_progress_and_is_tried_again(server, tmp_path, course):
    reports = []
    downloading.download(f"{server}/{course}", MD5, tmp_path / "a", lambda *r: reports.append(r))
    assert (tmp_path / "a").read_bytes() == BODY
    assert reports[-1] == ("Downloading a", len(BODY), len(BODY))


@pytest.mark.parametrize("fault", ["cut", "corrupt", "stalled"])
def test_a_bad_download_names_the_way_round_and_leaves_nothing(
    server, tmp_path, monkeypatch, fault
):
    monkeypatch.setattr(downloading, "TIMEOUT_SECONDS", 0.3)
    with pytest.raises(InputError, match=r"data\.path"):
        downloading.download(f"{server}/{fault}", MD5, tmp_path / "a", lambda *_: None)
    assert not list(tmp_path.iterdir())


def test_a_stalled_download_can_be_cancelled(server, tmp_path):
    def cancel(_activity, _done, total):
        if total:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        downloading.download(f"{server}/stalled", MD5, tmp_path / "a", cancel)
    assert not (tmp_path / "a").exists()


def test_pickles_are_read_as_arrays_and_nothing_else(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(10, 3072), dtype=np.uint8)
    for name in ["test_batch", *(f"data_batch_{n}" for n in range(1, 6))]:
        (tmp_path / name).write_bytes(pickle.dumps({"data": pixels, "labels": list(range(10))}))
    source = load_cifar("cifar10", tmp_path, lambda *_: None)
    assert source.train.pixels.shape == (50, 3, 32, 32)
    assert (source.test.pixels.reshape(10, -1) == pixels).all()
    (tmp_path / "test_batch").write_bytes(pickle.dumps(print))
    with pytest.raises(InputError, match=r"builtins\.print, which is not an array"):
        load_cifar("cifar10", tmp_path, lambda *_: None)
