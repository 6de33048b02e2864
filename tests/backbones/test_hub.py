"""Downloading a model, from a stand-in for Hugging Face on loopback."""

import json
import threading
from hashlib import sha1, sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import safetensors.torch
from huggingface_hub import constants, file_download

import birt_engine
from birt_engine import InputError
from birt_engine.backbones.hub import fetch_model
from birt_engine.common.progress import no_progress
from tests.photos import photo_preset, tiny_model

COMMIT = "a" * 40
XET = {"X-Xet-Hash": "b" * 64, "X-Xet-Refresh-Route": "/token"}


def with_a_bit_changed(contents):
    return contents[:-3] + bytes([contents[-3] ^ 1]) + contents[-2:]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """It has we/tiny, which it also offers by Xet, and we/gated."""
    model, hub = tiny_model(tmp_path / "served"), SimpleNamespace(asked=[], damages=None)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            hub.asked.append(name := self.path.rpartition("/")[2])
            repository, contents, status = self.path.split("/")[2:3], b"", 404
            if repository == ["gated"]:
                status, headers = 403, {"X-Error-Code": "GatedRepo"}
            elif repository != ["tiny"]:
                headers = {"X-Error-Code": "RepoNotFound"}
            elif not (model / name).exists():
                headers = {"X-Error-Code": "EntryNotFound"}
            else:
                status, contents = 200, (model / name).read_bytes()
                headers = {"ETag": sha1(b"blob %d\0" % len(contents) + contents).hexdigest()}
                if name.endswith("safetensors"):
                    headers = {"ETag": sha256(contents).hexdigest()} | XET
            self.send_response(status)
            headers |= {"X-Repo-Commit": COMMIT, "Content-Length": len(contents)}
            for pair in headers.items():
                self.send_header(*pair)
            self.end_headers()
            return with_a_bit_changed(contents) if name == hub.damages else contents

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(file_download, "xet_get", lambda **_: pytest.fail("it used Xet"))
        yield hub
        server.shutdown()


def test_a_name_is_downloaded_once_over_plain_http(hub, capfd):
    folder = fetch_model("we/tiny", no_progress)
    assert (folder.name, capfd.readouterr().err) == (COMMIT, "")
    assert not constants.HF_HUB_DISABLE_XET
    hub.asked.clear()
    assert (fetch_model("we/tiny", no_progress), hub.asked) == (folder, [])


def test_a_sharded_model_is_downloaded_whole(hub, tmp_path):
    served = tmp_path / "served"
    weights = safetensors.torch.load((served / "model.safetensors").read_bytes())
    (served / "model.safetensors").unlink()
    shard_of = {name: f"part-{number % 2}.safetensors" for number, name in enumerate(weights)}
    for shard in set(shard_of.values()):
        own = {name: weight for name, weight in weights.items() if shard_of[name] == shard}
        safetensors.torch.save_file(own, served / shard)
    (served / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    (fetch_model("we/tiny", no_progress) / "part-1.safetensors").unlink()  # as if it were stopped
    sharded = birt_engine.train(photo_preset(tmp_path, {"model.pretrained": "we/tiny"}))
    assert sharded.weights_sha256 == birt_engine.train(photo_preset(tmp_path)).weights_sha256


@pytest.mark.parametrize(
    ("name", "is_offline", "remedy"),
    [
        ("we/typo", False, "Check model.pretrained"),
        ("we/gated", False, "its terms must be accepted"),
        ("we/tiny", True, "hf download we/tiny --local-dir"),
    ],
)
def test_errors_say_what_to_do(hub, monkeypatch, name, is_offline, remedy):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", is_offline)
    with pytest.raises(InputError, match=remedy):
        fetch_model(name, no_progress)


@pytest.mark.posix
@pytest.mark.parametrize("file", ["model.safetensors", "config.json"])
def test_a_file_that_is_damaged_in_the_cache_is_refused(hub, tmp_path, file):
    preset = photo_preset(tmp_path, {"model.pretrained": "we/tiny"})
    assert birt_engine.train(preset).pretrained.revision == COMMIT
    path = fetch_model("we/tiny", no_progress) / file
    path.write_bytes(with_a_bit_changed(path.read_bytes()))
    with pytest.raises(InputError, match=f"is damaged.*hf download we/tiny {file} --force"):
        birt_engine.train(preset)
    assert len(birt_engine.list_runs()) == 1


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("has_links", [True, False])
def test_weights_that_are_damaged_on_the_way_are_refused(hub, tmp_path, monkeypatch, has_links):
    if not has_links:
        monkeypatch.setattr(file_download, "are_symlinks_supported", lambda *_, **__: False)
    hub.damages, preset = (
        "model.safetensors",
        photo_preset(tmp_path, {"model.pretrained": "we/tiny"}),
    )
    for _ in range(2):
        with pytest.raises(InputError, match="we/tiny is damaged"):
            birt_engine.train(preset)
