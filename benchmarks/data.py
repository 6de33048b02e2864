"""Surveying and grouping 100,000 files, and training on a set three times a cap on RAM. Linux only.

python -m benchmarks.data [survey] [groups] [capped]
"""

import json
import os
import resource
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer
from PIL import Image

from birt_engine.common.text import format_bytes, format_duration
from birt_engine.config.schema.data import Data
from birt_engine.data.images.copies import find_copies, signatures_of
from birt_engine.data.layouts.groups import components, join_groups
from birt_engine.data.layouts.table import Row, Survey
from birt_engine.data.tasks.curriculum import arrange
from birt_engine.data.tasks.hold_out import split_rows
from birt_tui.console.output import show
from birt_tui.console.tables import table

FILES, CLASSES = 100_000, 100
SIDE = 128
SMALL_MODEL = {
    "data.dataset": "folder",
    "data.image_size": SIDE,
    "model.patch_size": 32,
    "training.epochs": 1,
    "finetune.epochs": 1,
    "runtime.device": "cpu",
}


class Measured(NamedTuple):
    output: Any
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # resident, with the pages of mapped files


def measure(home: Path, *arguments: object, cap: int | None = None) -> Measured:
    """A whole command, in a process of its own that cannot allocate more than `cap`."""
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "birt_tui", *map(str, arguments), "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"BIRT_TUI_HOME": str(home)},
    ) as process:
        if cap:
            resource.prlimit(process.pid, resource.RLIMIT_DATA, (cap, cap))
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        cause = json.loads(output)["cause"] if output else "it was refused"
        raise SystemExit(f"birt-tui {arguments[0]} failed: {cause}")
    seconds, cpu_seconds = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    return Measured(json.loads(output), seconds, cpu_seconds, usage.ru_maxrss * 1024)


def surveys(folder: Path, repeats: int) -> Iterator[list[str]]:
    """The files are empty, as a survey opens none."""
    names = [(f"{number}.jpg", f"class {number % CLASSES}") for number in range(FILES)]
    for layout, place in (("class folders", "train/{}"), ("one folder and a CSV", "images")):
        root = folder / layout
        for file, name in names:
            (root / place.format(name)).mkdir(parents=True, exist_ok=True)
            (root / place.format(name) / file).touch()
        if "CSV" in layout:
            (root / "labels.csv").write_text("\n".join(["file,label", *map(",".join, names)]))
        runs = [measure(folder / "home", "data", root) for _ in range(repeats)]
        assert sum(sum(each.values()) for each in runs[0].output["classes"].values()) == FILES
        seconds, cpu_seconds = median(r.seconds for r in runs), median(r.cpu_seconds for r in runs)
        yield [layout, f"{seconds:.2f}", f"{cpu_seconds:.2f}"]


def grouping(count: int) -> list[str]:
    """From small pictures to the held-out images. All are of one class, which is the worst case.

    Every tenth picture is a turned copy, and every four have one patient.
    """
    rng, data = np.random.default_rng(0), Data(dataset="folder", tasks=1)
    coarse = rng.integers(0, 256, (count, 8, 8), np.uint8)
    coarse[9::10] = np.rot90(coarse[4::10], axes=(1, 2))
    pictures = coarse.repeat(4, axis=1).repeat(4, axis=2).reshape(count, -1)
    rows = [Row(f"{n}.jpg", "all", "train", group=f"patient:{n // 4}") for n in range(count)]

    def group() -> int:
        parts = np.array_split(pictures, count // 1000)
        links = find_copies(np.concatenate(list(map(signatures_of, parts))))
        join_groups(survey := Survey("", "", rows, ["all"]), data, links)
        split_rows(survey, data, lambda counts: arrange(counts, data))
        return len(links)

    components(2, [(0, 1)])  # which imports SciPy
    began, found = time.process_time(), group()
    seconds = time.process_time() - began
    tracemalloc.start()
    group()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [f"{count:,}", f"{found:,} of {count // 10:,}", f"{seconds:.2f}", format_bytes(peak)]


def capped_run(folder: Path, cap: int) -> list[str]:
    """Small files of noise around a colour for each class, which decode to a large size."""
    count, rng = 3 * cap // (3 * SIDE**2) + 1, np.random.default_rng(0)
    colours = rng.integers(30, 226, (10, 3))
    for number in range(count):
        (place := folder / "large" / str(number % 10)).mkdir(parents=True, exist_ok=True)
        pixels = colours[number % 10] + rng.integers(-30, 30, (16, 16, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(place / f"{number}.png")
    settings = [f"--set={k}={v}" for k, v in (SMALL_MODEL | {"data.path": place.parent}).items()]
    run = measure(folder / "home", "run", "cifar10", *settings, "--headless", cap=cap)
    sizes = map(format_bytes, (count * 3 * SIDE**2, run.peak_bytes))
    return [f"{count:,}", *sizes, *map(format_duration, (run.seconds, run.cpu_seconds))]


def main(
    parts: Annotated[list[str] | None, typer.Argument(help="Unset, all.")] = None,
    cap: Annotated[float, typer.Option(help="In GB. The disk needs three times as much.")] = 1.5,
    repeats: int = 3,
) -> None:
    with TemporaryDirectory() as folder:
        if not parts or "survey" in parts:
            rows, title = surveys(Path(folder), repeats), f"birt-tui data, {FILES:,} files"
            show(table(["Layout", "Seconds", "CPU seconds"], rows, title), "")
        if not parts or "groups" in parts:
            headings = ["Images", "Copies found", "CPU seconds", "Peak RAM"]
            show(table(headings, map(grouping, (FILES // 10, FILES)), "Grouping"), "")
        if not parts or "capped" in parts:
            headings = ["Images", "Decoded", "Peak RAM", "Time", "CPU time"]
            row = capped_run(Path(folder), int(cap * 1e9))
            show(table(headings, [row], f"A whole run under a cap of {cap} GB", text_columns=0))


if __name__ == "__main__":
    typer.run(main)
