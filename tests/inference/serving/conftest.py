import socket
import threading
from contextlib import ExitStack

import pytest
import uvicorn

import birt_engine
from birt_engine.inference.serving import live_model


@pytest.fixture
def serve(monkeypatch):
    """Starts a server on loopback, in a thread of this process, and gives its host and port."""
    monkeypatch.setattr(live_model, "POLL_SECONDS", 0.01)
    with ExitStack() as running:

        def serve(model, **options):
            app = birt_engine.serving_app(model, **options)
            listener = running.enter_context(socket.create_server(("127.0.0.1", 0)))
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            running.callback(thread.join)
            running.callback(setattr, server, "should_exit", True)
            return f"127.0.0.1:{listener.getsockname()[1]}"

        yield serve
