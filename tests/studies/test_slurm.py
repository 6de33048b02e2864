"""Needs no Slurm: submitit's local executor runs the jobs, and scripts play its commands."""

import json
import os
import re
import signal
import time

import pytest
import submitit

import birt_engine
from birt_engine import list_runs
from birt_engine.studies.sweeps import slurm
from birt_engine.studies.sweeps.definition import Definition
from birt_engine.studies.sweeps.expansion import expand
from birt_engine.studies.sweeps.members import create_runs
from birt_engine.studies.sweeps.slurm_job import RunJob
from tests.support import TINY, call


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """Its queue is the file `queue`."""
    folder = tmp_path / "cluster"
    folder.mkdir()
    (folder / "queue").touch()
    scripts = {
        "sbatch": 'cat "$1" >> submitted; echo 7_0 7_1 > queue; echo Submitted batch job 7',
        "squeue": "cat queue",
        "scancel": 'echo "$@" > cancelled; : > queue',
        "srun": "exit 1",
    }
    for name, script in scripts.items():
        (folder / name).write_text(f'#!/bin/sh\ncd "{folder}"\n{script}\n')
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return folder


def test_a_job_that_times_out_is_requeued_and_ends_as_an_unbroken_run(tmp_path):
    (run,) = create_runs(expand("digits", Definition(shared=TINY | {"training.epochs": 10})))
    executor = submitit.LocalExecutor(tmp_path / "jobs")
    executor.update_parameters(timeout_min=5)
    (job,) = slurm.submit("any", [run], executor)
    deadline = time.monotonic() + 280

    def wait_for(condition):
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    # The executor's own timer would race the import of torch, so its signal is sent from here.
    wait_for(lambda: any(run.checkpoints_path.glob("*.pt")))
    os.kill(json.loads((run.path / "heartbeat.json").read_text())["pid"], signal.SIGUSR2)
    wait_for((tmp_path / "jobs" / f"{job}_0_result.pkl").exists)

    log = "".join(path.read_text() for path in (tmp_path / "jobs").glob("*_log.*"))
    assert "this job is timed-out" in log
    assert f"Requeued job {job}" in log
    assert len(run.history().starts) == 2
    assert run.summary().status == "finished"
    assert run.summary().weights_sha256 == birt_engine.train(run.preset).weights_sha256


def test_a_job_without_requeues_left_does_not_stay_queued():
    (run,) = create_runs(expand("digits", Definition()))
    assert RunJob(0).checkpoint(str(run.path)) is None
    assert run.summary().status == "stopped"


def test_asking_for_slurm_where_there_is_none_is_an_error(tmp_path, home, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    outcome = call("sweep", "digits", "--slurm")
    assert outcome.status == 2
    assert "no Slurm" in outcome.stderr
    assert not home.exists()


def test_jobs_are_submitted_once_and_can_be_cancelled(cluster):
    sweep = ["sweep", "digits", "--seeds=0,1", "--slurm"]
    options = ["--partition=long", "--gpus=2", "--time-limit=1h30m", "--sbatch=mem=8G", "--jobs=1"]
    assert [call(*sweep, *options).status for _ in range(2)] == [0, 0]
    script = (cluster / "submitted").read_text()
    for option in ("partition=long", "gres=gpu:2", "time=90", "mem=8G", "array=0-1%1", "requeue"):
        assert script.count(f"#SBATCH --{option}\n") == 1
    assert [summary.status for summary in list_runs()] == ["queued"] * 2

    assert call(*sweep, "--cancel").status == 0
    assert (cluster / "cancelled").read_text().split() == ["7_0", "7_1"]
    assert [summary.status for summary in list_runs()] == ["stopped"] * 2

    assert call(*sweep).status == call("runs", "stop", "latest").status == 0
    assert (cluster / "cancelled").read_text().split() == ["7_1"]
    assert [summary.status for summary in list_runs()] == ["stopped", "queued"]


def test_an_sbatch_option_replaces_the_sweeps_own(cluster):
    options = ["--sbatch=job-name=x", "--sbatch=--cpus-per-task=9", "--sbatch=no-requeue"]
    assert call("sweep", "digits", "--slurm", *options).status == 0
    script = (cluster / "submitted").read_text()
    assert re.findall(r"--job-name=(.*)", script) == ["x"]
    assert re.findall(r"(?:--cpus-per-task|_NUM_THREADS)=(\d+)", script) == ["9"] * 4
    assert re.findall(r"--(.*requeue)\n", script) == ["no-requeue"]


def test_a_refused_submission_leaves_nothing_queued(cluster):
    (cluster / "sbatch").write_text("#!/bin/sh\necho invalid partition >&2; exit 1\n")
    outcome = call("sweep", "digits", "--slurm")
    assert outcome.status == 2
    assert "invalid partition" in outcome.stderr
    assert [summary.status for summary in list_runs()] == ["stopped"]


def test_waiting_reports_a_job_that_never_began_its_run(cluster):
    (cluster / "squeue").write_text("#!/bin/sh\n")
    outcome = call("sweep", "digits", "--slurm", "--wait")
    assert outcome.status == 1
    assert "Slurm job 7 ended before the run began" in outcome.stderr
