"""Runs written event by event, whose figures are known without training."""

from birt_engine.runs import events as ev
from birt_engine.runs.folder import Run
from birt_engine.runs.recorder import Recorder
from tests.support import tiny_preset


def recorded_run(
    accuracy=50,
    overrides=None,
    *,
    sweep="study",
    variant=None,
    status="finished",
    fingerprint="a" * 64,
    tasks=(("a", "b"), ("c", "d")),
    state_bytes=2500,
    domains=(),
    events=(),
):
    """Two tasks. It ends at `accuracy` after fine-tuning, and 10 lower before.

    `events` come after its last task.
    """
    preset = tiny_preset(overrides)
    run = Run.create(preset, sweep=sweep, sweep_variant=variant)
    recorder = Recorder(run)
    recorder.emit(
        ev.Prepared(
            tasks=tasks,
            task_names=list(domains),
            train_counts=[10] * 4,
            evaluation_counts=[50] * 4,
            evaluated_on=preset.evaluated_on,
            data_fingerprint=fingerprint,
            channels=1,
            parameters=1,
            total_images=48,
        )
    )
    for task in range(2):
        recorder.emit(
            ev.Stepped(
                task=task,
                phase="training",
                first_step=0,
                steps_per_epoch=2,
                losses={"total": [3.0, 2.0, 1.0]},
                fired={"label": [1]} if task else {},
                images=24,
                seconds=1,
                device_bytes=0,
            )
        )
        counts = [5] * 2 * (task + 1)
        recorder.emit(ev.MemoryUpdated(task=task, counts=counts, stored_bytes=2500, image_bytes=9))
        for finetuned in {False, preset.finetunes}:
            right = accuracy - 10 * (not finetuned) if task else 100
            recorder.emit(
                ev.Evaluated(
                    task=task,
                    model="working",
                    finetuned=finetuned,
                    correct=[right] * (task + 1),
                    correct_within_task=[100] * (task + 1),
                    confusion=[[100]] if task == 0 else [[100, 0], [0, 100]],
                )
            )
        recorder.emit(ev.TaskEnded(task=task, state_bytes=state_bytes))
    for event in events:
        recorder.emit(event)
    recorder.end(status)
    recorder.close()
    return run
