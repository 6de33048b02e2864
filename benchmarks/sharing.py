"""One run alone and two at once, by how their threads wait: `python -m benchmarks.sharing`."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from statistics import median
from typing import Annotated, Any
from unittest import mock

import typer

from benchmarks.workloads import WARM_UP_STEPS, SecondTask, preset_for
from birt_engine.common.spinning import BRIEF_SPINNING, sharing_cores
from birt_tui.console.output import show
from birt_tui.console.tables import table

PRESETS = ("digits", "cifar10-fast", "cifar10")
GIVING_WAY = "giving way"  # what birt-tui does
# What each adds to birt-tui's own environment.
CASES = {
    GIVING_WAY: BRIEF_SPINNING,
    "brief spinning": {"GOMP_SPINCOUNT": "10000", **BRIEF_SPINNING},
    "sleeping": {"GOMP_SPINCOUNT": "0", "KMP_BLOCKTIME": "0"},
    "torch's spinning": {"GOMP_SPINCOUNT": "300000", "KMP_BLOCKTIME": "200"},
    "one thread each": {"OMP_NUM_THREADS": "1"},
}


def step_times(barrier: Any, seconds: float, gives_way: bool) -> list[float]:
    """Of each preset, in milliseconds. The barrier keeps the processes on the same one."""
    times = []
    for name in PRESETS:
        settings = {"runtime.device": "cpu", "data.train_per_class": 128, "memory.size": 100}
        fit = SecondTask(preset_for(name, settings)).fit()
        with fit.running(), sharing_cores() if gives_way else nullcontext():
            for _ in range(WARM_UP_STEPS):
                fit.step()
            barrier.wait()
            began = time.perf_counter()
            while (elapsed := time.perf_counter() - began) < seconds:
                fit.step()
        times.append(1000 * elapsed / (fit.steps_done - WARM_UP_STEPS))
    return times


def at_once(count: int, case: str, seconds: float) -> list[float]:
    """The slowest process's times."""
    spawning = multiprocessing.get_context("spawn")
    with (
        mock.patch.dict(os.environ, CASES[case]),
        spawning.Manager() as manager,
        ProcessPoolExecutor(count, spawning) as pool,
    ):
        timed = partial(step_times, seconds=seconds, gives_way=case == GIVING_WAY)
        each = pool.map(timed, [manager.Barrier(count)] * count)
        return [max(times) for times in zip(*each, strict=True)]


def main(
    repeats: Annotated[int, typer.Option(min=1)] = 3,
    seconds: Annotated[float, typer.Option(help="Of steps, for each figure.")] = 3,
) -> None:
    cases = [(count, label) for count in (1, 2) for label in CASES]
    rounds = [[at_once(n, label, seconds) for n, label in cases] for _ in range(repeats)]
    rows = [
        [count, label, *(f"{median(times):.1f}" for times in zip(*measured, strict=True))]
        for (count, label), *measured in zip(cases, *rounds, strict=True)
    ]
    show(table(["Runs", "Threads", *PRESETS], rows, "Milliseconds for a replay step", 2))


if __name__ == "__main__":
    typer.run(main)
