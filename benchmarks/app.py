"""How fast the app is: `python -m benchmarks.app`, on an idle machine."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import birt_engine
from benchmarks.made_up import write_evaluation, write_photos, write_run
from benchmarks.terminal import BIRT_TUI, Terminal

CURVE = "⡇".encode()[:2]  # how many Braille patterns begin in UTF-8
FIRST_WORDS = "Watch the digits demo"
BARE_APP = """
from textual.app import App
from textual.widgets import Static

class Bare(App):
    def compose(self):
        yield Static("Watch the digits demo")

Bare().run()
"""
READING_SECONDS = 1.0  # that a user spends on the first screen
F4, ENTER = "\x1bOS", "\r"
UP, DOWN, RIGHT, LEFT = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D"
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


@contextmanager
def empty_home() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as home:
        os.environ["BIRT_TUI_HOME"] = home
        yield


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


def _keys(terminal: Terminal, keys: Sequence[tuple[str, str]]) -> str:
    times = []
    for key, answer in keys:
        time.sleep(0.3)
        times.append(1000 * terminal.press(key, answer))
    return f"a key takes a median {statistics.median(times):.0f} ms, at most {max(times):.0f} ms"


def model(repeats: int) -> str:
    write_evaluation(write_run(steps=125, tasks=5))
    keys = [("2", "Most confused"), ("3", "were taken"), ("n", "were taken"), ("4", "sure")]
    with at_first_screen() as terminal:
        terminal.press(F4, "finished")
        opening = terminal.press("u", "taken for")
        return (
            f"opens in {opening:.2f} s; {_keys(terminal, [*keys, ('1', 'worst first')] * repeats)}"
        )


def folder(repeats: int) -> str:
    write_photos(path := Path(os.environ["BIRT_TUI_HOME"], "photos"), classes=100, each=60)
    with at_first_screen() as terminal:
        terminal.press("o", "tab completes")
        terminal.press(str(path), "photos/")
        listing = terminal.press(ENTER, "100 classes")
        terminal.wait_for("Decoding images")
        keys = [(DOWN, f"class {label}") for label in range(1, 4 * repeats)]
        return f"shows in {listing:.2f} s; while it is decoded, {_keys(terminal, keys)}"


def sweep(repeats: int) -> str:
    """Two methods, four sizes and 100 seeds, beside 200 single runs that all differ."""
    for size in range(200):
        write_run(steps=125, tasks=5, settings={"memory.size": 500 + size})
    for seed, method, size in product(range(100), ("er", "derpp"), (100, 200, 400, 800)):
        write_run(125, 5, {"seed": seed, "method": method, "memory.size": size}, sweep="grid")
    waiting = (birt_engine.load_preset("digits", {"seed": seed}) for seed in range(200))
    queued = [summary.id for summary in birt_engine.enqueue(*waiting)]
    birt_engine.pause_runs(*queued)
    try:
        return sweep_keys(repeats)
    finally:
        birt_engine.stop_runs(*queued)


def sweep_keys(repeats: int) -> str:
    in_history = [(DOWN, "▌"), (UP, "A sweep")]
    in_sweep = [(RIGHT, "Average is"), (LEFT, "Last is"), ("2", "Pairs"), (DOWN, "▌")]
    in_sweep += [
        (ENTER, "difference from"),
        ("3", "brighter"),
        ("4", "finished"),
        ("5", "Time of"),
        ("1", "╭"),
    ]
    with at_first_screen() as terminal:
        listing = terminal.press(F4, "1,200 runs")
        terminal.press("/grid\r", "800 of")
        history = _keys(terminal, in_history * 3 * repeats)
        table = terminal.press("c", "Experiment")
        curves = terminal.wait_for(CURVE)
        keys = _keys(terminal, in_sweep * repeats)
        return (
            f"the history shows in {listing:.2f} s, and {history}; the sweep's table shows in "
            f"{table:.2f} s and its curves in {curves:.2f} s, and {keys}"
        )


FIGURES = {
    "first": ("First screen (within twice a bare Textual app's time)", first_screen),
    "editor": ("From there to the editor", editor),
    "keys": ("Keys during training (within 100 ms)", keys_during_training),
    "speed": ("Training in the app (90% or more)", training_speed),
    "steps": ("Opening 200,000 steps (under 2 s)", long_history),
    "runs": ("Listing 1,000 runs (under 1 s)", many_runs),
    "model": ("A model of 100 classes and 10,000 images", model),
    "folder": ("A folder of 6,000 photos", folder),
    "sweep": ("1,000 runs, 800 of them in a sweep, and 200 in the queue", sweep),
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
