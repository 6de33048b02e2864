"""`birt-tui serve`."""

import logging
import os
import socket
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

import birt_engine
from birt_engine import InputError, inference
from birt_engine.common import stopping_on_signals
from birt_tui.commands.options import DeviceOption, ModelArgument, finished_run
from birt_tui.console.output import tell

TOKEN_VARIABLE = "BIRT_TUI_TOKEN"
_PACKAGES = ("starlette", "uvicorn", "prometheus_client")
_IDLE_SECONDS = 75  # longer than most clients and proxies keep an unused connection
_MOST_STOPPING_SECONDS = 60


def serve(
    model: ModelArgument,
    host: Annotated[
        str, typer.Option(help=f"Any address but loopback needs a token in {TOKEN_VARIABLE}.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    keep_doubtful: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Save the doubtful and unknown photos, for `review`."),
    ] = None,
    keep_mb: Annotated[
        float, typer.Option(min=0, help="The most that this folder may hold, in MB.")
    ] = 1000,
    device: DeviceOption = None,
) -> None:
    """Answer HTTP requests with a model, and follow its version in use."""
    if missing := [name for name in _PACKAGES if not find_spec(name)]:
        remedy = f"Run pip install {' '.join(missing)}, or install birt-tui's `serve` extra."
        raise InputError("Serving needs more packages", remedy)
    import uvicorn

    token, run = _token_for(host), finished_run(model)
    with _listen(host, port) as listener:
        _log_to_stderr()
        app = birt_engine.serving_app(
            run if model == "latest" else model,
            token=token,
            keep_doubtful=keep_doubtful,
            keep_mb=keep_mb,
            device=device,
        )
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            ws="none",
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_MOST_STOPPING_SECONDS,
        )
        server = uvicorn.Server(config)
        with stopping_on_signals(lambda _: setattr(server, "should_exit", True)):
            address = f"[{host}]" if ":" in host else host
            tell(f"Serving on http://{address}:{listener.getsockname()[1]}. Ctrl+C stops it.")
            server.run([listener])


def _token_for(host: str) -> str | None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token and not inference.is_loopback(host):
        raise InputError(
            f"Serving on {host or 'every address'} needs a token",
            f"Other machines could reach it. Set {TOKEN_VARIABLE} to a long random text, which "
            "clients must then send, or leave out --host.",
        )
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"Cannot use {TOKEN_VARIABLE}", "An HTTP header takes only plain ASCII.")
    return token or None


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        message = f"{error.strerror}. Choose another --port or --host."
        raise InputError(f"Cannot listen on port {port} of {host}", message) from error
    # Connections inherit this. Without it, the second half of each answer would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        for line in self.format(record).split("\n"):
            tell(line)


def _log_to_stderr() -> None:
    handler = _Stderr()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger(inference.__name__).setLevel(logging.INFO)
