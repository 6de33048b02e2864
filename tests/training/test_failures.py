"""Divergence, failing machines and damaged checkpoints."""

import errno
import json
import os
from pathlib import Path

import pytest
import torch

import birt_engine
from birt_engine import InputError
from birt_engine.runs import events as ev
from birt_engine.runs.event_log import LogWriter
from birt_engine.runs.folder import Run
from birt_engine.training.checkpoints import load_checkpoint
from birt_engine.training.loop.fit import Fit
from tests.runs.helpers import carry_on, outcome, stopped_run, uninterrupted
from tests.support import call, tiny_arguments, tiny_preset

DISK_FULL = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def at_step(monkeypatch, task, step, mishap):
    take_step = Fit.step

    def step_with_mishap(fit):
        if (fit.task, fit.phase, fit.steps_done) == (task, "training", step):
            mishap(fit)
        return take_step(fit)

    monkeypatch.setattr(Fit, "step", step_with_mishap)


def raising(error):
    def fail(*_):
        raise error

    return fail


def checkpoints(run):
    return sorted(run.checkpoints_path.glob("*.pt"))


@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
def test_a_loss_that_is_not_finite_ends_the_run_as_diverged(monkeypatch, poison):
    expected = uninterrupted(tiny_preset())
    with monkeypatch.context() as patch:
        at_step(patch, 1, 3, lambda fit: fit._optimizers._weights[-1].data.fill_(poison))
        ended = call("run", *tiny_arguments(), "--json")
    summary = json.loads(ended.stdout, parse_constant=pytest.fail)
    assert (ended.status, summary["status"]) == (1, "diverged")
    assert "task 2, at step 4" in summary["cause"]
    run = birt_engine.open_run("latest")
    for line in run.events_path.read_text().splitlines():
        json.loads(line, parse_constant=pytest.fail)
    birt_engine.resume(run)  # the checkpoint is a good one, and the poison is gone
    assert outcome(run) == expected


def allocate_too_much(*_, **__):
    torch.empty(2**58)


@pytest.mark.parametrize(
    ("mishap", "memory"),
    [(raising(torch.OutOfMemoryError("Tried 9 GiB")), "device"), (allocate_too_much, "host")],
)
def test_running_out_of_memory_fails_the_run_and_keeps_its_checkpoint(monkeypatch, mishap, memory):
    at_step(monkeypatch, 1, 2, mishap)
    run = Run.create(tiny_preset())
    summary = birt_engine.resume(run)
    assert summary.status == run.summary().status == "failed"
    assert summary.cause.startswith(f"Out of memory on the {memory}.")
    assert load_checkpoint(run.checkpoints_path, run.events_path.read_bytes())


@pytest.mark.parametrize(
    "loader", ["torch.load", "birt_engine.training.learner.learner.Learner.load_state_dict"]
)
def test_a_checkpoint_that_finds_no_memory_is_not_called_damaged(monkeypatch, loader):
    run = stopped_run(tiny_preset())
    with monkeypatch.context() as patch:
        patch.setattr(loader, allocate_too_much)
        assert birt_engine.resume(run).cause.startswith("Out of memory on the host.")
    birt_engine.resume(run)
    assert outcome(run) == uninterrupted(tiny_preset())


def test_a_full_disk_during_a_checkpoint_keeps_the_earlier_ones(monkeypatch):
    run = stopped_run(tiny_preset())
    earlier = checkpoints(run)

    def save_half(_, file):
        file.write(b"PK")
        raise DISK_FULL

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", save_half)
        birt_engine.resume(run)
    assert run.summary().status == "failed"
    assert "No space left" in run.summary().cause
    assert sorted(run.checkpoints_path.iterdir()) == earlier
    birt_engine.resume(run)
    assert outcome(run) == uninterrupted(tiny_preset())


def test_checkpoints_stay_when_the_log_cannot_record_the_finish(monkeypatch):
    append, told = LogWriter.append, []

    def append_no_status(log, event):
        if isinstance(event, ev.StatusChanged):
            raise DISK_FULL
        append(log, event)

    run = Run.create(tiny_preset())
    with monkeypatch.context() as patch:
        patch.setattr(LogWriter, "append", append_no_status)
        summary = birt_engine.resume(run, on_event=told.append)
    assert summary.status == told[-1].status == run.summary().status == "failed"
    assert checkpoints(run)


def test_a_sink_that_raises_fails_the_run():
    def fussy(event):
        if isinstance(event, ev.Stepped | ev.Noted):
            raise ZeroDivisionError("in the caller")

    summary = birt_engine.train(tiny_preset(), on_event=fussy)
    assert (summary.status, summary.cause) == ("failed", "ZeroDivisionError: in the caller")


def test_a_keyboard_interrupt_in_a_notebook_leaves_a_run_that_resumes(monkeypatch):
    at_step(monkeypatch, 1, 2, raising(KeyboardInterrupt()))
    with pytest.raises(KeyboardInterrupt):
        birt_engine.train(tiny_preset())
    assert birt_engine.open_run("latest").summary().status == "interrupted"
    assert carry_on("latest", 0).status == "stopped"


def flip_a_bit(run):
    path = checkpoints(run)[-1]
    weights = torch.load(path)["trainer"]["learner"].values()
    contents = bytearray(path.read_bytes())
    contents[contents.index(max(weights, key=torch.numel).numpy().tobytes())] ^= 64
    path.write_bytes(contents)


def cut_the_log(run):
    os.truncate(run.events_path, torch.load(checkpoints(run)[-1])["log_length"] - 5)


@pytest.mark.parametrize(
    "damage", [flip_a_bit, cut_the_log, lambda run: os.truncate(checkpoints(run)[-1], 1000)]
)
def test_the_earlier_checkpoint_stands_in_for_an_unusable_one(damage):
    run = stopped_run(tiny_preset())
    earlier, _unusable = checkpoints(run)
    damage(run)
    carry_on(run, 1)
    assert earlier in checkpoints(run)
    birt_engine.resume(run)
    assert outcome(run) == uninterrupted(tiny_preset())


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_checkpoint_that_holds_code_is_refused_and_the_run_is_untouched(tmp_path):
    run = stopped_run(tiny_preset(), chances=1)
    (path,) = checkpoints(run)
    torch.save(torch.load(path) | {"trainer": Touches(tmp_path / "ran")}, path)
    log = run.events_path.read_bytes()
    with pytest.raises(InputError, match=f"{path.name} is damaged, or holds more than tensors"):
        birt_engine.resume(run)
    assert not (tmp_path / "ran").exists()
    assert (run.events_path.read_bytes(), run.summary().status) == (log, "stopped")


def test_a_callbacks_input_error_does_not_delete_a_run_that_has_begun():
    def refuse_task_3(event):
        if isinstance(event, ev.PhaseBegan) and event.task == 2:
            raise InputError("No", "Not today.")

    with pytest.raises(InputError, match="Not today"):
        birt_engine.train(tiny_preset(), on_event=refuse_task_3)
    run = birt_engine.open_run("latest")
    assert (run.summary().status, len(run.summary().accuracy_matrix)) == ("failed", 2)
    assert birt_engine.resume(run).status == "finished"
