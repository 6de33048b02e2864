"""Where `birt-tui serve` may listen, and how it stops."""

import os
import re
import signal
import socket
from contextlib import closing

import pytest

from tests.driver import run_command
from tests.forking import fork
from tests.inference.serving.asking import begin_upload, wait_until
from tests.support import call


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "example.test"])
def test_any_other_host_needs_a_token(shop, host, monkeypatch):
    monkeypatch.delenv("BIRT_TUI_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("It would listen."))
    outcome = call("serve", shop, "--host", host)
    assert (outcome.status, "BIRT_TUI_TOKEN" in outcome.stderr) == (2, True)


def test_a_port_in_use_is_refused(shop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = call("serve", shop, "--port", taken.getsockname()[1])
    assert (outcome.status, "another --port" in outcome.stderr) == (2, True)


@pytest.mark.posix
def test_sigterm_finishes_the_request_in_flight(shop, shop_root, tmp_path):
    log, photo = tmp_path / "log", shop_root / "test" / "bee" / "0.png"
    with log.open("w") as file:
        process = fork(run_command, [["serve", shop, "--port", "0"]], {2: file.fileno()})
    try:
        wait_until(lambda: "Serving" in log.read_text() or not process.is_alive())
        port = int(re.search(r"http://127\.0\.0\.1:(\d+)", log.read_text())[1])

        def refuses():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) != 0

        with closing(begin_upload(f"127.0.0.1:{port}", photo.stat().st_size)) as request:
            os.kill(process.pid, signal.SIGTERM)
            wait_until(refuses)
            request.send(photo.read_bytes())
            assert b'"label":"bee"' in request.getresponse().read()
        process.join(60)
        assert process.exitcode == 0
    finally:
        process.kill()
    assert "Loaded shop@1" in log.read_text()
