"""Every check that needs a CUDA device, and their table: `make gpu-check`."""

import subprocess
import sys
from typing import Annotated

import torch
import typer

from benchmarks.training import race
from birt_tui.console.output import show
from birt_tui.console.tables import table

EPOCH_SECONDS_ON_H100 = 0.5
LEAST_RATIO = 5
TEST_SECONDS = 420  # so that the whole check ends within ten minutes


def main(repeats: Annotated[int, typer.Option(min=1)] = 1) -> None:
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device here.")
    tests = [sys.executable, "-m", "pytest", "-q", "--numprocesses=4", "tests/cuda"]
    passed = subprocess.run(tests, timeout=TEST_SECONDS).returncode == 0
    epoch_seconds, ratio = race("cifar100", "cuda", repeats)
    rows = [
        ["the CUDA tests", "pass" if passed else "FAIL", "pass"],
        [
            "an epoch of cifar100",
            f"{epoch_seconds:.2f} s",
            f"< {EPOCH_SECONDS_ON_H100} s on an H100",
        ],
        ["against the baseline", f"{ratio:.1f} ×", f"≥ {LEAST_RATIO} ×"],
    ]
    show(table(["Check", "Result", "Target"], rows, torch.cuda.get_device_name()))
    raise typer.Exit(0 if passed else 1)


if __name__ == "__main__":
    typer.run(main)
