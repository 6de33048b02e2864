"""Stopping, pausing, watching and saving leave training as it was."""

import random
import shutil

import pytest
import torch

import birt_engine
from birt_engine.runs import events as ev
from birt_engine.runs.folder import Run, RunFollower
from birt_engine.runs.history import RunHistory
from birt_engine.training import session
from birt_engine.training.loop import step_log
from tests.runs.helpers import carry_on, outcome, stopped_run, uninterrupted
from tests.support import tiny_preset

DROPOUT = {"model.dropout": 0.1, "model.attention_dropout": 0.1}
CARRY = {"finetune.carry_forward": True}
FROM_IMAGES = {"finetune.source": "dataset", "finetune.images": 20}
KEPT_LOGITS = {"consolidation.probability": 0.1, "noise.representation.probability": 0.2}
CASES = {
    "birt": DROPOUT | {"training.accumulation": 3},
    "birt carried forward": CARRY | FROM_IMAGES | KEPT_LOGITS | {"evaluation.model": "semantic"},
    "naive": DROPOUT | {"method": "naive", "training.optimizer": "adamw"},
    "er": DROPOUT
    | CARRY
    | {
        "method": "er",
        "memory.selection": "herding",
        "augment.crop_scale": 0.5,
        "augment.flip": 0.5,
    },
    "derpp": FROM_IMAGES | {"method": "derpp", "training.accumulation": 1},
}


@pytest.mark.parametrize("case", CASES)
def test_stopping_every_few_steps_changes_nothing(case):
    preset, rng = tiny_preset(CASES[case] | {"model.blocks": 2}), random.Random(case)
    run, stopped_in = Run.create(preset), set()
    while (status := carry_on(run, rng.randrange(8)).status) == "stopped":
        stopped_in.add(run.history().phase)
        assert 1 <= len(list(run.checkpoints_path.iterdir())) <= 2
    assert status == "finished"
    phases = {"fine-tuning": preset.finetunes, "herding": preset.has_memory and preset.traits.herds}
    assert stopped_in >= {"training", *(phase for phase, is_due in phases.items() if is_due)}
    assert outcome(run) == uninterrupted(preset)


def test_the_seed_alone_decides_a_run():
    torch.manual_seed(123)
    again = birt_engine.open_run(birt_engine.train(tiny_preset()).id)
    assert outcome(again) == uninterrupted(tiny_preset())
    assert (
        birt_engine.train(tiny_preset({"seed": 1})).weights_sha256 != again.summary().weights_sha256
    )


def test_logging_saving_watching_and_pausing_at_every_step_change_nothing(monkeypatch):
    expected = uninterrupted(tiny_preset(DROPOUT))
    monkeypatch.setattr(step_log, "FLUSH_SECONDS", 0)
    run = Run.create(tiny_preset(DROPOUT | {"runtime.checkpoint_seconds": 0}))
    control, follower, listed = birt_engine.Control(), RunFollower(run), set()

    def meddle(event):
        follower.poll()
        listed.add(birt_engine.list_runs()[0].status)
        if follower.history.status == "paused":
            control.proceed()
        elif isinstance(event, ev.Stepped) and event.first_step % 3 == 0:
            control.pause()

    birt_engine.resume(run, on_event=meddle, control=control)
    assert listed == {"running", "paused", "finished"}
    assert follower.history.curves == expected["curves"]
    assert outcome(run) == expected


def test_a_paused_run_is_saved_and_can_be_stopped():
    run, control = Run.create(tiny_preset()), birt_engine.Control()
    saved_when_paused = []

    def pause_then_stop(event):
        if isinstance(event, ev.PhaseBegan):
            control.pause()
        elif getattr(event, "status", None) == "paused":
            saved_when_paused.extend(run.checkpoints_path.iterdir())
            control.stop()

    assert birt_engine.resume(run, on_event=pause_then_stop, control=control).status == "stopped"
    assert saved_when_paused


def test_the_caller_of_a_resume_gets_the_whole_history_once():
    run, history = stopped_run(tiny_preset()), RunHistory()
    birt_engine.resume(run, on_event=history.apply)
    assert history.curves == uninterrupted(tiny_preset())["curves"]
    assert (history.status, history.progress) == ("finished", 1)


def test_a_finished_run_is_left_alone():
    run = birt_engine.open_run(birt_engine.train(tiny_preset()).id)
    log = run.events_path.read_bytes()
    assert birt_engine.resume(run).status == "finished"
    assert run.events_path.read_bytes() == log


def test_a_run_keeps_its_thread_count_even_without_a_checkpoint():
    torch.set_num_threads(2)
    try:
        run = stopped_run(tiny_preset(), chances=0)
    finally:
        torch.set_num_threads(1)
    shutil.rmtree(run.checkpoints_path)
    carry_on(run, 0)
    assert run.history().starts[-1].threads == 2
    assert torch.get_num_threads() == 1


def test_a_run_made_for_a_gpu_resumes_on_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    run = Run.create(tiny_preset({"runtime.device": "cuda"}))
    with pytest.raises(birt_engine.InputError, match="--device auto"):
        birt_engine.resume(run)
    assert birt_engine.resume(run, device="CPU").status == "finished"


def test_a_slow_disk_gets_fewer_timed_checkpoints(monkeypatch):
    now, saves = [0.0], []

    class Clock:
        @staticmethod
        def monotonic():
            now[0] += 0.1
            return now[0]

    def slow_save(*_):
        saves.append(now[0])
        now[0] += 100

    monkeypatch.setattr(session, "time", Clock)
    monkeypatch.setattr(session, "save_checkpoint", slow_save)
    birt_engine.train(tiny_preset({"data.tasks": 1, "runtime.checkpoint_seconds": 0.5}))
    assert len(saves) == 1
