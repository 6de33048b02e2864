"""Bad input, the limits, and who may ask."""

import json
from contextlib import closing
from io import BytesIO

import pytest
from PIL import Image

from birt_engine.inference.serving import limits
from tests.inference.serving.asking import ask, begin_upload

INFER = "/v2/models/shop/infer"


@pytest.fixture
def photo(shop_root):
    return (shop_root / "test" / "bee" / "0.png").read_bytes()


def tensor(**changes):
    return json.dumps({"inputs": [{"name": "images", "datatype": "BYTES", "shape": [1]} | changes]})


def test_bad_input_is_refused_with_its_cause(serve, shop, shop_root, photo, monkeypatch):
    monkeypatch.setattr(limits, "MOST_BODY_BYTES", 50_000)
    Image.new("1", (9000, 8000)).save(huge := BytesIO(), "PNG")
    address, path = serve(shop), json.dumps({"inputs": str(shop_root / "test" / "bee" / "0.png")})
    json_length = "Inference-Header-Content-Length"
    for status, cause, *request in [
        (400, "not an image", b""),
        (400, "truncated", photo[:200]),
        (400, "Invalid JSON", b"{"),
        (400, "inputs: Field required", b"{}"),
        (400, "Cannot read", path),
        (413, "megapixels", huge.getvalue()),
        (413, "MB", bytes(50_001)),
        (413, "MB", iter([bytes(30_000)] * 2)),  # with no stated length
        (415, "--data-binary", photo, "/predict", {"Content-Type": "multipart/form-data"}),
        (415, "compressed", photo, "/predict", {"Content-Encoding": "gzip"}),
        (400, "'BYTES'", tensor(datatype="FP32"), INFER),
        (400, "but 0 images", tensor(), INFER),
        (413, "at most 32", tensor(shape=[33]), INFER),
        (400, "number of bytes", tensor(), INFER, {json_length: "-1"}),
        (400, "holds more", tensor() + "\0" * 5, INFER, {json_length: len(tensor())}),
        (404, "the model shop", tensor(), "/v2/models/other/infer"),
        (403, "localhost", photo, "/predict", {"Host": "example.test"}),
        (403, "other site", photo, "/predict", {"Origin": "https://example.test"}),
        (405, "Not Allowed", None),
    ]:
        got, answer = ask(address, *request)
        assert (got, cause in answer["error"]) == (status, True), answer
    assert ask(address, photo)[0] == 200


def test_a_full_queue_refuses_and_a_stalled_upload_leaves_it(serve, shop, photo, monkeypatch):
    monkeypatch.setattr(limits, "MOST_REQUESTS", 1)
    address = serve(shop)
    with closing(begin_upload(address, len(photo))) as slow:
        assert ask(address, photo)[0] == 429
        assert ask(address, path="/v2/health/ready")[0] == 200
        slow.send(photo)
        assert slow.getresponse().status == 200
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MOST_BODY_SECONDS", 0.01)
        assert ask(address, b"", headers={"Content-Length": 5})[0] == 408
    assert ask(address, photo)[0] == 200


def test_a_token_guards_all_but_the_health_checks(serve, shop, photo):
    address = serve(shop, token="secret")
    for given in ("", "secret", "Bearer secre", "Bearer sécret"):
        assert ask(address, photo, headers={"Authorization": given})[0] == 401
    for path in ("/v2", "/v2/models/shop", "/v2/models/other/ready"):
        assert ask(address, path=path)[0] == 401
    assert ask(address, tensor(), INFER)[0] == 401
    assert ask(address, path="/v2/health/ready")[0] == 200
    assert ask(address, photo, headers={"Authorization": "Bearer secret"})[0] == 200
