"""How fast the app is: `python -m benchmarks.app`, on an idle machine.

The real command runs in a pseudo-terminal, and a time ends when the expected words arrive there.
"""

import argparse
import fcntl
import math
import os
import pty
import random
import select
import shutil
import signal
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Self

import birt_engine
from birt_engine.runs import events as ev
from birt_engine.runs.folder import Run
from birt_engine.runs.recorder import Recorder

BIRT_TUI = [sys.executable, "-m", "birt_tui"]
CURVE = "⡇".encode()[:2]  # how many Braille patterns begin in UTF-8
FIRST_WORDS = "Pick a folder"
BARE_APP = """
from textual.app import App
from textual.widgets import Static

class Bare(App):
    def compose(self):
        yield Static("Pick a folder")

Bare().run()
"""
READING_SECONDS = 1.0  # that a user spends on the first screen
F4, ENTER = "\x1bOS", "\r"
# Each key of the run's screen, and words that only its answer holds.
KEYS = [
    ("2", "total · linear"),
    ("t", "terms · linear"),
    ("t", "total · linear"),
    ("3", "Task, class, count"),
    ("4", "Configured"),
    ("5", "Where errors go"),
    ("6", "by the working model"),
    ("1", "Noise firing"),
]


class Terminal:
    """`birt-tui` with these arguments, in a terminal of its own."""

    def __init__(
        self, *arguments: str, size: tuple[int, int] = (160, 48), program: Sequence[str] = BIRT_TUI
    ) -> None:
        self._terminal, child = pty.openpty()
        fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        self._output = bytearray()
        self._arrived = threading.Condition()
        self._since = time.perf_counter()
        environment = os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        environment |= {"COLUMNS": str(size[0]), "LINES": str(size[1])}
        self.process = subprocess.Popen(
            [*program, *arguments], stdin=child, stdout=child, stderr=child, env=environment
        )
        os.close(child)
        self._is_open = True
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        with suppress(OSError):  # the command has ended
            while self._is_open:
                if select.select([self._terminal], [], [], 0.1)[0]:
                    with self._arrived:
                        self._output += os.read(self._terminal, 1 << 16)
                        self._arrived.notify()

    def hang_up(self) -> None:
        """As when an ssh connection drops."""
        if self._is_open:
            self._is_open = False
            self._reader.join()
            os.close(self._terminal)
            self.process.send_signal(signal.SIGHUP)

    def wait_for(self, words: str | bytes, timeout: float = 120) -> float:
        """Seconds since the start, or since the last key."""
        expected = words.encode() if isinstance(words, str) else words
        with self._arrived:
            if not self._arrived.wait_for(lambda: expected in self._output, timeout):
                raise TimeoutError(f"No {words!r} in {bytes(self._output[-2000:])!r}")
        return time.perf_counter() - self._since

    def press(self, key: str, answer: str | bytes) -> float:
        with self._arrived:
            self._output.clear()
        self._since = time.perf_counter()
        os.write(self._terminal, key.encode())
        return self.wait_for(answer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        try:
            self.process.wait(timeout=60)
        finally:
            self.process.kill()
            self.hang_up()


@contextmanager
def empty_home() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as home:
        os.environ["BIRT_TUI_HOME"] = home
        yield


def write_run(steps: int, tasks: int = 20) -> Run:
    """A finished run of 100 classes with made-up figures, in events of 25 steps."""
    run = Run.create(birt_engine.load_preset("cifar100", {"data.tasks": tasks}))
    recorder, rng, each = Recorder(run), random.Random(0), steps // tasks
    recorder.emit(
        ev.Prepared(
            tasks=[[f"class {t}.{n}" for n in range(100 // tasks)] for t in range(tasks)],
            train_counts=[500] * 100,
            evaluation_counts=[100] * 100,
            evaluated_on="test",
            data_fingerprint="",
            channels=3,
            parameters=1,
            total_images=64 * steps,
        )
    )
    for task in range(tasks):
        for first in range(0, each, 25):
            span = range(first, first + 25)
            losses = [round(math.exp(-3 * n / each) + rng.random() / 5, 6) for n in span]
            recorder.emit(
                ev.Stepped(
                    task=task,
                    phase="training",
                    first_step=first,
                    steps_per_epoch=40,
                    losses=dict.fromkeys(("total", "current", "replay", "consistency"), losses),
                    fired={
                        gate: [n for n in span if rng.random() < 0.05]
                        for gate in run.preset.traits.gates
                    },
                    images=64 * 25,
                    seconds=0.5,
                    device_bytes=0,
                )
            )
        counts, confusion = [150] * (task + 1), [[200] * (task + 1)] * (task + 1)
        for model in ("working", "semantic"):
            for tuned in (False, True):
                recorder.emit(
                    ev.Evaluated(
                        task=task,
                        model=model,
                        finetuned=tuned,
                        correct=counts,
                        correct_within_task=counts,
                        confusion=confusion,
                    )
                )
    recorder.end("finished")
    recorder.close()
    return run


def first_screen(repeats: int) -> str:
    def seconds(program: Sequence[str]) -> float:
        with Terminal(program=program) as terminal:
            return terminal.wait_for(FIRST_WORDS)

    pairs = [
        (seconds(BIRT_TUI), seconds([sys.executable, "-c", BARE_APP])) for _ in range(3 * repeats)
    ]
    ratio = statistics.median(own / bare for own, bare in pairs)
    return f"{statistics.median(own for own, _ in pairs):.2f} s, {ratio:.2f} times a bare app's"


@contextmanager
def at_first_screen() -> Iterator[Terminal]:
    with Terminal() as terminal:
        terminal.wait_for(FIRST_WORDS)
        time.sleep(READING_SECONDS)
        yield terminal


def editor(repeats: int) -> str:
    times = []
    for _ in range(repeats):
        with at_first_screen() as terminal:
            times.append(terminal.press("p", "Expected firings"))
    return f"{statistics.median(times):.2f} s"


def keys_during_training(repeats: int) -> str:
    settings = ("--set=training.epochs=60", "--set=data.tasks=[2, 8]")
    with Terminal("run", "digits", *settings) as terminal:
        terminal.wait_for("task 2/2")
        times = []
        for key, answer in KEYS * (repeats + 1):
            times.append(1000 * terminal.press(key, answer))
            time.sleep(0.3)
    first, later = times[: len(KEYS)], times[len(KEYS) :]
    return (
        f"median {statistics.median(later):.0f} ms, slowest {max(later):.0f} ms; "
        f"a panel's first opening, slowest {max(first):.0f} ms"
    )


def training_speed(repeats: int) -> str:
    ratios = []
    for _ in range(repeats):
        subprocess.run([*BIRT_TUI, "run", "digits", "--headless"], capture_output=True, check=True)
        with Terminal("run", "digits") as terminal:
            terminal.wait_for("finished")
        in_app, headless = birt_engine.list_runs()[:2]
        ratios.append(headless.seconds / in_app.seconds)
    return f"{statistics.median(ratios):.0%} of headless ({min(ratios):.0%} to {max(ratios):.0%})"


def long_history(repeats: int) -> str:
    write_run(steps=200_000)
    times = []
    for _ in range(repeats):
        with at_first_screen() as terminal:
            terminal.press(F4, "finished")
            times.append(terminal.press(ENTER, CURVE))
    return f"{statistics.median(times):.2f} s"


def many_runs(repeats: int) -> str:
    original = write_run(steps=125, tasks=5).path
    for number in range(999):
        shutil.copytree(original, original.with_name(f"copy{number}"))
    times = []
    for _ in range(repeats):
        with at_first_screen() as terminal:
            times.append(terminal.press(F4, "1,000 runs"))
    return f"{statistics.median(times):.2f} s"


FIGURES = {
    "first": ("First screen (within twice a bare Textual app's time)", first_screen),
    "editor": ("From there to the editor", editor),
    "keys": ("Keys during training (within 100 ms)", keys_during_training),
    "speed": ("Training in the app (90% or more)", training_speed),
    "steps": ("Opening 200,000 steps (under 2 s)", long_history),
    "runs": ("Listing 1,000 runs (under 1 s)", many_runs),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=FIGURES, default=list(FIGURES))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.only:
        title, measure = FIGURES[name]
        with empty_home():
            print(f"{title}: {measure(arguments.repeats)}", flush=True)


if __name__ == "__main__":
    main()
