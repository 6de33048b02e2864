"""The engine against the baseline, other presets, memory updates and scaling: `make bench`."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import torch
import typer

from benchmarks.workloads import (
    FASTEST_ON_CUDA,
    SecondTask,
    in_new_process,
    matmul_rate,
    preset_for,
    run_baseline,
    run_engine,
    seconds_of,
)
from birt_engine import Preset, load_preset
from birt_engine.common.text import format_bytes
from birt_engine.memory.herding import herd
from birt_engine.training.checkpoints import Checkpoint, save_checkpoint
from birt_engine.training.hardware import Hardware
from birt_engine.training.plan import plan_run
from birt_tui.console.output import show
from birt_tui.console.tables import table

# Timed steps of the baseline and of the engine.
CPU_STEPS = {"cifar10": (12, 24), "cifar100": (2, 2)}
# The baseline has neither of their backbones.
UNRACED_STEPS = {"cifar10-fast": 60, "cifar100-fast": 60, "photos": 60}
GPU_STEPS = (100, 1570)


def race(name: str, device: str, repeats: int) -> tuple[float, float]:
    """Print the table, and give the engine's seconds for an epoch and its ratio."""
    preset = load_preset(name, FASTEST_ON_CUDA if device == "cuda" else {"runtime.device": device})
    hardware, plan = Hardware.choose(preset.runtime), plan_run(preset)
    baseline_steps, engine_steps = CPU_STEPS[name] if device == "cpu" else GPU_STEPS
    # In turn, so that a noisy machine slows both alike.
    rounds = [
        (
            in_new_process(run_baseline, preset, baseline_steps),
            in_new_process(run_engine, preset, engine_steps),
        )
        for _ in range(repeats)
    ]
    ceiling, epoch = matmul_rate(hardware), sum(plan.train_counts[c] for c in plan.tasks[1])
    rows, rates = [], []
    for label, runs in zip(("baseline", "birt-tui"), zip(*rounds, strict=True), strict=True):
        rates.append(rate := median(run.images_per_second for run in runs))
        rows.append(
            [
                label,
                f"{rate:,.0f}",
                f"{epoch / rate:.2f}",
                f"{rate / rates[0]:.2f}",
                format_bytes(median(run.peak_bytes for run in runs)),
                f"{rate * runs[0].flops_per_image / ceiling:.0%}",
            ]
        )
    headings = ["", "Images/s", "Epoch (s)", "Ratio", "Peak memory", "Of matmul rate"]
    title = f"{name}, a replay task on {hardware.name} ({ceiling / 1e9:,.0f} GFLOP/s)"
    show(table(headings, rows, title), "")
    return epoch / rates[1], rates[1] / rates[0]


def unraced(device: str, repeats: int) -> None:
    rows = []
    for name, steps in UNRACED_STEPS.items():
        preset = preset_for(name, {"runtime.device": device})
        runs = [in_new_process(run_engine, preset, steps) for _ in range(repeats)]
        rate = median(run.images_per_second for run in runs)
        share = rate * runs[0].flops_per_image / matmul_rate(Hardware.choose(preset.runtime))
        peak = format_bytes(median(run.peak_bytes for run in runs))
        rows.append([name, f"{rate:,.0f}", f"{10_000 / rate:.2f}", peak, f"{share:.0%}"])
    headings = ["", "Images/s", "10,000 images (s)", "Peak memory", "Of matmul rate"]
    show(table(headings, rows, "The other presets, a replay task"), "")


def time_memory_update(preset: Preset) -> float:
    task = SecondTask(preset)
    return seconds_of(task.update_memory, task.hardware.device)


def time_checkpoint(preset: Preset) -> float:
    task = SecondTask(preset)
    fit = task.fit()
    with fit.running(), TemporaryDirectory(dir=".") as folder:  # /tmp may be in memory
        for _ in range(preset.training.accumulation):  # so that the optimiser has its state
            fit.step()
        state = {"learner": task.learner.state_dict(), "fit": fit.state_dict()}
        checkpoint = Checkpoint(log_length=0, data_fingerprint="", trainer=state)
        return seconds_of(lambda: save_checkpoint(Path(folder), checkpoint), task.hardware.device)


def task_end(device: str) -> None:
    preset = load_preset("cifar10", {"runtime.device": device})
    classes = torch.randn(2, 5000, preset.model.width, device=device)
    selecting = seconds_of(lambda: [herd(features, 250) for features in classes], classes.device)
    update, saving = time_memory_update(preset), time_checkpoint(preset)
    epoch = 10_000 / run_engine(preset, 20 if device == "cpu" else 1570).images_per_second
    rows = [
        ["selecting 250 exemplars for each of two classes of 5,000", f"{selecting:.2f}", ""],
        ["a whole memory update", f"{update:.2f}", f"{update / epoch:.2f}"],
        ["saving a checkpoint", f"{saving:.3f}", f"{saving / epoch:.3f}"],
    ]
    show(table(["", "Seconds", "Epochs"], rows, "cifar10, at a task's end"), "")


def _scaling_rows(device: str) -> Iterator[list[str]]:
    small = {"runtime.device": device, "data.train_per_class": 250, "memory.size": 50}
    cases: dict[str, tuple[dict[str, Any], int]] = {
        "500 images, memory 50, 10 steps": ({}, 10),
        "ten times the steps": ({}, 100),
        "ten times the images": ({"data.train_per_class": 2500}, 10),
        "ten times the memory": ({"memory.size": 500}, 10),
    }
    for label, (changes, steps) in cases.items():
        preset = load_preset("cifar10", small | changes)
        run = in_new_process(run_engine, preset, steps)
        update = time_memory_update(preset)
        yield [
            label,
            f"{run.images_per_second:,.0f}",
            f"{update:.2f}",
            format_bytes(run.peak_bytes),
        ]


def main(
    device: Annotated[str, typer.Option(help="cpu, cuda or mps.")] = "cpu",
    repeats: Annotated[int, typer.Option(min=1)] = 3,
) -> None:
    for name in CPU_STEPS:
        race(name, device, repeats)
    unraced(device, repeats)
    task_end(device)
    headings = ["", "Images/s", "Memory update (s)", "Peak memory"]
    show(table(headings, _scaling_rows(device), "cifar10, scaling"))


if __name__ == "__main__":
    typer.run(main)
