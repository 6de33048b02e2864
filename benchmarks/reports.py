"""Comparing and exporting long runs: `python -m benchmarks.reports`.

Each figure is the CPU time of the real program. A command's includes its start-up.
"""

import os
import subprocess
from tempfile import TemporaryDirectory

import psutil

from benchmarks.app import CURVE, F4, at_first_screen, empty_home
from benchmarks.made_up import write_run
from benchmarks.terminal import BIRT_TUI
from birt_tui.console.output import show
from birt_tui.console.tables import table

STEPS = (20_000, 200_000, 400_000)
COMMANDS = {
    "Comparing them by `runs compare`": "compare {one} {other}",
    "The same, with every table and figure": "compare {one} {other} --out {out}",
    "Exporting CSV": "export {one} --format csv --out {out}",
    "Exporting JSON": "export {one} --format json --out {out}",
    "Exporting for TensorBoard": "export {one} --format tensorboard --out {out}",
    "Exporting all three": "export {one} --out {out}",
}


def cpu_seconds(arguments: list[str]) -> float:
    before = sum(os.times()[2:4])
    subprocess.run([*BIRT_TUI, "runs", *arguments], check=True, capture_output=True)
    return sum(os.times()[2:4]) - before


def comparing_in_the_app() -> float:
    """From the key to the curves."""
    with at_first_screen() as terminal:
        terminal.press(F4, "finished")
        terminal.press("  ", "2 marked")
        process = psutil.Process(terminal.process.pid)
        before = sum(process.cpu_times()[:2])
        terminal.press("c", CURVE)
        return sum(process.cpu_times()[:2]) - before


def column(steps: int) -> list[str]:
    with empty_home(), TemporaryDirectory() as out:
        words = {"one": write_run(steps).id, "other": write_run(steps).id, "out": out}
        commands = ([word.format(**words) for word in line.split()] for line in COMMANDS.values())
        return [f"{each:.1f}" for each in (comparing_in_the_app(), *map(cpu_seconds, commands))]


if __name__ == "__main__":
    rows = zip(["Comparing two runs in the app", *COMMANDS], *map(column, STEPS), strict=True)
    show(table(["CPU seconds", *(f"{steps:,} steps" for steps in STEPS)], rows))
