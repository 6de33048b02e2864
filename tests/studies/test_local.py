"""Real processes. A spawned sweep's workers import torch, so each test makes the most of them."""

import json
import os
import signal
import sys
import time

import pytest

import birt_engine
from birt_engine import Control, list_runs
from birt_engine.studies.sweeps.definition import Definition
from birt_engine.studies.sweeps.expansion import expand
from birt_engine.studies.sweeps.local import train_locally
from birt_engine.studies.sweeps.members import create_members
from tests.support import call, spawn, tiny_arguments


def wait_for(condition, process):
    deadline = time.monotonic() + 240
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.1)


def statuses():
    return sorted(summary.status for summary in list_runs())


@pytest.mark.posix
@pytest.mark.usefixtures("forked_children")
def test_a_sweep_killed_halfway_gives_the_table_of_an_unbroken_one(home):
    arguments = [
        "sweep",
        *tiny_arguments({"training.epochs": 3}),
        "--seeds=0,1,2",
    ]

    def has_checkpoint_midway():
        return "finished" in statuses() and any(
            any((home / "runs" / summary.id).glob("checkpoints/*.pt"))
            for summary in list_runs()
            if summary.status == "running"
        )

    with spawn(*arguments, start_new_session=True) as process:
        try:
            wait_for(has_checkpoint_midway, process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    finished = [summary for summary in list_runs() if summary.status == "finished"]
    assert 1 <= len(finished) < 3

    outcome = call(*arguments, "--json")
    assert outcome.status == 0
    resumed = json.loads(outcome.stdout)
    assert all(summary in list_runs() for summary in finished)
    assert len(list_runs()) == 3
    unbroken = [birt_engine.train(birt_engine.open_run(each["id"]).preset) for each in resumed]
    assert [each["weights_sha256"] for each in resumed] == [s.weights_sha256 for s in unbroken]
    table = call("report", resumed[0]["sweep"]).stdout
    assert table == call("report", *(summary.id for summary in unbroken)).stdout
    assert table == call(*arguments).stdout


@pytest.mark.posix
def test_a_sweep_goes_on_after_a_failed_run_and_stops_on_a_signal(tmp_path, home):
    for name in "abc":
        (tmp_path / "broken" / name).mkdir(parents=True)
        for index in range(5):
            (tmp_path / "broken" / name / f"{index}.png").write_bytes(b"not an image")
    file = tmp_path / "s.toml"
    bad = 'bad.data = { dataset = "folder", path = "broken" }'
    file.write_text(f"[variants]\n{bad}\nlong = {{}}\nwaiting.memory.size = 30")
    arguments = tiny_arguments({"training.epochs": 30_000})
    with spawn("sweep", *arguments, "--file", file, "--json") as process:
        try:
            wait_for(lambda: any(summary.progress for summary in list_runs()), process)
        finally:
            process.send_signal(signal.SIGTERM)
        stdout, stderr = process.communicate()
    assert process.returncode == 128 + signal.SIGTERM
    assert "Traceback" not in stderr
    failed, long, waiting = json.loads(stdout)
    assert [run["status"] for run in (failed, long, waiting)] == ["failed", "stopped", "stopped"]
    assert "0.png" in failed["cause"]
    assert any((home / "runs" / long["id"]).glob("checkpoints/*.pt"))


def test_runs_that_the_time_limit_leaves_out_are_not_left_queued():
    outcome = call("sweep", *tiny_arguments(), "--seeds=0,1", "--max-time=1")
    assert (outcome.status, statuses()) == (0, ["stopped", "stopped"])


def test_a_worker_that_dies_fails_its_run_with_its_last_words():
    members = create_members(expand("digits", Definition(seeds=[0, 1, 2])))
    members[1].run.delete()
    command = [sys.executable, "-c", "raise SystemExit('no driver')"]
    train_locally(members, command, [os.environ] * 2, Control(), lambda: None)
    endings = [(summary.status, summary.cause) for summary in list_runs()]
    assert endings == [("failed", "Its process ended with status 1. no driver")] * 2
