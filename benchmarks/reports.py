"""Comparing and exporting long runs: `python -m benchmarks.reports`.

Each figure is the CPU time of the real command, start-up included.
"""

import os
import subprocess
from tempfile import TemporaryDirectory

from benchmarks.app import BIRT_TUI, empty_home, write_run
from birt_tui.console.output import show
from birt_tui.console.tables import table

STEPS = (20_000, 200_000, 400_000)
COMMANDS = {
    "Comparing two runs": "compare {one} {other}",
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


def column(steps: int) -> list[str]:
    with empty_home(), TemporaryDirectory() as out:
        words = {"one": write_run(steps).id, "other": write_run(steps).id, "out": out}
        commands = ([word.format(**words) for word in line.split()] for line in COMMANDS.values())
        return [f"{cpu_seconds(arguments):.1f}" for arguments in commands]


if __name__ == "__main__":
    rows = zip(COMMANDS, *map(column, STEPS), strict=True)
    show(table(["CPU seconds", *(f"{steps:,} steps" for steps in STEPS)], rows))
