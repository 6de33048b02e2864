"""Large runs and folders for the app's benchmark, made in moments."""

import math
import os
import random
from pathlib import Path
from typing import Any

from PIL import Image

import birt_engine
from birt_engine.runs import events as ev
from birt_engine.runs.assessment import Assessment, Verdict
from birt_engine.runs.folder import Run
from birt_engine.runs.recorder import Recorder


def write_run(
    steps: int, tasks: int = 20, settings: dict[str, Any] | None = None, sweep: str | None = None
) -> Run:
    """A finished run of 100 classes with made-up figures, in events of 25 steps."""
    preset = birt_engine.load_preset("cifar100", {"data.tasks": tasks, **(settings or {})})
    run = Run.create(preset, sweep=sweep)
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


def write_evaluation(run: Run) -> None:
    """Of 10,000 images, three in ten of them misjudged."""
    rng, names = random.Random(0), [f"class {number}" for number in range(100)]
    verdicts = [
        Verdict(None, name, rng.choice(names) if rng.random() < 0.3 else name, rng.random(), False)
        for name in 100 * names
    ]
    assessment = Assessment(class_names=names, verdicts=verdicts, source="made-up images")
    run.evaluation_path.write_text(assessment.model_dump_json())


def write_photos(folder: Path, classes: int, each: int) -> None:
    folder.mkdir()
    Image.effect_noise((640, 480), 40).save(original := folder.with_suffix(".jpg"))
    for label in range(classes):
        (folder / f"class {label}").mkdir()
        for number in range(each):
            os.link(original, folder / f"class {label}" / f"{number}.jpg")
