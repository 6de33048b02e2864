"""Pictures of a made-up run. After a change of looks: `pytest tests/app --snapshot-update`."""

import math

import pytest

from birt_engine import Preset
from birt_engine.runs import events as ev
from birt_engine.runs.folder import Run
from birt_engine.runs.recorder import Recorder
from birt_tui.app.main import BirtApp
from tests.app.driving import User

TASKS = [["ant", "bee"], ["cat", "dog"], ["eel", "fox"]]
STEPS = 60


def task_events(task):
    yield ev.PhaseBegan(phase="training", task=task)
    for phase, height in (("training", 1 + task), ("fine-tuning", 0.4)):
        replays = task > 0 and phase == "training"
        yield ev.Stepped(
            task=task,
            phase=phase,
            first_step=0,
            steps_per_epoch=10,
            losses={"total": [round(height * math.exp(-n / 20), 3) for n in range(STEPS)]},
            fired={
                g: list(range(n, STEPS, 7 + 5 * n))
                for n, g in enumerate(Preset().traits.gates)
                if replays
            },
            images=STEPS,
            seconds=1,
            device_bytes=0,
        )
    seen = range(task + 1)
    counts = [500 // (2 * len(seen))] * 2 * len(seen)
    yield ev.MemoryUpdated(task=task, counts=counts, stored_bytes=6_200_000, image_bytes=1_500_000)
    for finetuned in (False, True):
        correct = [90 - (task - old) * (12 if finetuned else 25) for old in seen]
        yield ev.Evaluated(
            task=task,
            model="working",
            finetuned=finetuned,
            correct=correct,
            correct_within_task=[95] * len(seen),
            confusion=[
                [n * (j == i) + (100 - n) * (j == task) for j in seen]
                for i, n in enumerate(correct)
            ],
        )


@pytest.fixture
def made_up_run():
    run = Run.create(Preset(name="animals"))
    run.record = run.record.model_copy(update={"id": "madeuprn"})
    recorder = Recorder(run)
    recorder.emit(
        ev.Prepared(
            tasks=TASKS,
            train_counts=[300] * 6,
            evaluation_counts=[50] * 6,
            evaluated_on="test",
            data_fingerprint="",
            channels=3,
            parameters=1,
            total_images=6 * STEPS,
        )
    )
    for task in range(len(TASKS)):
        for event in task_events(task):
            recorder.emit(event)
    recorder.end("finished")
    recorder.close()
    return run


@pytest.mark.parametrize(
    ("keys", "words"),
    [("1", "═══"), ("4", "Configured"), ("ctrl+t 5", "Where errors go")],
    ids=["overview", "noise", "accuracy in light"],
)
def test_panels(snap_compare, made_up_run, monkeypatch, keys, words):
    monkeypatch.delenv("NO_COLOR", raising=False)

    async def open_panel(pilot):
        user = User(pilot)
        await user.sees("Noise firing", "═══")
        await user.press(keys, words)

    assert snap_compare(BirtApp(watch=made_up_run), terminal_size=(80, 24), run_before=open_panel)
