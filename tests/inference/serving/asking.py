"""Plain HTTP requests to a test's own server."""

import json
import time
from contextlib import closing
from http.client import HTTPConnection


def ask(address, body=None, path="/predict", headers=None):
    """The status, and the answer's JSON."""
    with closing(HTTPConnection(address, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        return response.status, json.load(response)


def begin_upload(address, length):
    """A request that the server has taken, and whose body it is waiting for."""
    connection = HTTPConnection(address, timeout=60)
    connection.request(
        "POST", "/predict", None, {"Content-Length": length, "Expect": "100-continue"}
    )
    assert connection.sock.recv(1000).startswith(b"HTTP/1.1 100")
    return connection


def scores(answer):
    return {entry["label"]: entry["score"] for entry in answer}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
