"""Stopping and pausing a run from another thread, or from a signal handler."""

import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

Request = Literal["stop", "pause", "proceed"]
ON_REQUEST = "Stopped on request."
OUT_OF_TIME = "Stopped before its time limit."
# A queued run that is stopped with this cause stays in the queue, and goes on from its checkpoint.
HAND_OVER = "Handed over to another process."
# No system has all four. SIGBREAK is Windows' Ctrl+Break.
STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]


class Control:
    """Plain flags, which the run reads between steps. So it takes no lock and is safe anywhere."""

    def __init__(self, max_seconds: float | None = None, since: float | None = None) -> None:
        """With `max_seconds`, the run stops itself early enough to have ended by then.

        They count from now, or `since` that reading of `time.monotonic`.
        """
        self.pause_requested = False
        self.deadline: float | None = None  # as `time.time` reads it, in any process
        self._stop_cause: str | None = None
        if max_seconds is not None:
            margin = min(max(3.0, 0.05 * max_seconds), 60.0)
            spent = 0.0 if since is None else time.monotonic() - since
            self.deadline = time.time() + max_seconds - spent - margin

    def stop(self, cause: str = ON_REQUEST) -> None:
        self._stop_cause = self._stop_cause or cause

    def pause(self) -> None:
        self.pause_requested = True

    def proceed(self) -> None:
        self.pause_requested = False

    def obey(self, request: str, cause: str = "") -> None:
        """Do what another process asked."""
        if request == "stop":
            self.stop(cause or ON_REQUEST)
        else:
            self.pause_requested = request == "pause"

    @property
    def stop_cause(self) -> str | None:
        """None until the run should stop."""
        if self._stop_cause is None and self.deadline and time.time() >= self.deadline:
            return OUT_OF_TIME
        return self._stop_cause


def is_hang_up(signals: Iterable[int]) -> bool:
    """Whether they came of a closed terminal or a lost connection, and not of a wish to stop."""
    return {signal.Signals(number).name for number in signals} == {"SIGHUP"}


@contextmanager
def stopping_on_signals(stop: Callable[[str], None]) -> Iterator[list[int]]:
    """Call `stop` with the cause, and list the signals received. `nohup` keeps its effect.

    Only commands and worker processes use this. The library leaves signals to its caller.
    """
    received: list[int] = []

    def handle(number: int, _frame: object) -> None:
        received.append(number)
        stop(f"Stopped by {signal.Signals(number).name}.")

    heard = [s for s in STOP_SIGNALS if signal.getsignal(s) is not signal.SIG_IGN]
    previous = {number: signal.signal(number, handle) for number in heard}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
