"""Real processes, ended by real signals."""

import json
import os
import random
import signal

import pytest

import birt_engine
from tests.runs.helpers import outcome, uninterrupted
from tests.support import spawn, tiny_arguments, tiny_preset

DROPOUT = {"model.dropout": 0.1, "model.attention_dropout": 0.1}
# A phase, its task, and a number of function calls that it surely outlasts.
MOMENTS = [
    ("loading", 0, 500),
    ("training", 0, 8000),
    ("herding", 0, 1000),
    ("fine-tuning", 0, 4000),
    ("training", 1, 8000),
    ("training", 1, 8000),
    ("evaluating", 1, 300),
    ("fine-tuning", 1, 4000),
    ("herding", 2, 1000),
    ("ending", 2, 30),
]


@pytest.mark.parametrize(("seed", "checkpoint_seconds"), [(0, 0), (1, 60)])
def test_a_run_killed_in_every_phase_ends_as_the_uninterrupted_one(drive, seed, checkpoint_seconds):
    rng = random.Random(seed)
    settings = DROPOUT | {"runtime.checkpoint_seconds": checkpoint_seconds}
    command = ["run", *tiny_arguments(settings)]
    for phase, task, calls in MOMENTS:
        killed = drive(*command, in_phase=[signal.SIGKILL, phase, task, rng.randrange(calls)])
        assert killed.status == -signal.SIGKILL, killed.stderr
        run, command = birt_engine.open_run("latest"), ["resume", "latest"]
        history = run.history()
        assert run.summary().status == history.status == "interrupted"
        assert ("ending" if history.weights_sha256 else history.phase, history.task) == (
            phase,
            task,
        )
        if phase == "fine-tuning":
            torn = drive(*command, in_checkpoint=[signal.SIGKILL, rng.random()])
            assert torn.status == -signal.SIGKILL
            assert list(run.checkpoints_path.glob(".*.partial"))
            assert run.summary().status == "interrupted"
    assert drive(*command).status == 0
    assert outcome(run) == uninterrupted(tiny_preset(DROPOUT))
    assert not run.checkpoints_path.exists()
    assert not list(run.path.rglob("*.partial"))


@pytest.mark.parametrize("method", ["er_ace", "icarl", "lwf"])
def test_every_method_resumes_exactly_after_a_kill(drive, method):
    settings = {"method": method, "runtime.checkpoint_seconds": 0}
    killed = drive(
        "run", *tiny_arguments(settings), in_phase=[signal.SIGKILL, "training", 1, 60000]
    )
    run = birt_engine.open_run("latest")
    assert (killed.status, len(run.history().curves[1, "training"]) > 0) == (-signal.SIGKILL, True)
    assert drive("resume", run.id).status == 0
    assert outcome(run) == uninterrupted(tiny_preset({"method": method}))


def test_each_stop_signal_saves_the_run_in_any_phase(drive):
    command = ["run", *tiny_arguments(DROPOUT)]
    for number, phase, task in [
        (signal.SIGTERM, "loading", 0),
        (signal.SIGINT, "training", 0),
        (signal.SIGHUP, "herding", 0),
        (signal.SIGTERM, "training", 1),
        (signal.SIGHUP, "evaluating", 1),
        (signal.SIGINT, "fine-tuning", 1),
    ]:
        stopped = drive(*command, "--json", in_phase=[number, phase, task, 0])
        summary = json.loads(stopped.stdout)
        assert (stopped.status, summary["status"]) == (128 + number, "stopped")
        assert number.name in summary["cause"]
        run, command = birt_engine.open_run("latest"), ["resume", "latest"]
        assert (run.history().phase, run.history().task) == (phase, task)
        assert any(run.checkpoints_path.glob("*.pt")) == (phase != "loading")
    assert drive(*command).status == 0
    assert outcome(run) == uninterrupted(tiny_preset(DROPOUT))


def test_a_hang_up_that_takes_the_terminal_along_still_saves(drive):
    moment = [signal.SIGHUP, "training", 0, 0]
    ended = drive("run", *tiny_arguments(), in_phase=moment, stdout=None, stderr=None)
    assert ended.status == 128 + signal.SIGHUP
    assert birt_engine.open_run("latest").summary().status == "stopped"


def test_losing_the_reader_of_the_progress_does_not_end_the_run(drive):
    ended = drive("run", *tiny_arguments(), "--json", stderr=None)
    assert (ended.status, json.loads(ended.stdout)["status"]) == (0, "finished")


def test_a_file_that_the_system_cuts_short_fails_the_run_with_the_cause(drive):
    ended = drive("run", *tiny_arguments(), "--json", largest_file=20_000)
    run = birt_engine.open_run("latest")
    assert (ended.status, run.summary().status) == (1, "failed")
    assert "File too large" in run.summary().cause
    assert "Traceback" not in ended.stderr
    assert drive("resume", run.id).status == 0
    assert outcome(run) == uninterrupted(tiny_preset())


@pytest.mark.parametrize(
    ("number", "exit_status", "status"),
    [(signal.SIGINT, 130, "stopped"), (signal.SIGKILL, -signal.SIGKILL, "interrupted")],
)
def test_a_signal_while_torch_is_importing(number, exit_status, status):
    endless = tiny_arguments({"training.epochs": 100_000})
    lists_imports = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    with spawn("run", *endless, env=lists_imports) as process:
        try:
            # A module is listed once it is whole, so torch's first part comes long before torch.
            assert any(" torch." in line for line in process.stderr)
            assert birt_engine.open_run("latest").summary().status == "running"
        finally:
            process.send_signal(number)
        _, stderr = process.communicate()
    assert process.returncode == exit_status
    assert "Traceback" not in stderr
    assert birt_engine.open_run("latest").summary().status == status
