import os

import psutil
import pytest
import torch

import birt_engine
from birt_engine.common import limits
from birt_engine.training.hardware import restoring_torch_settings
from tests.support import tiny_preset


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """64 CPUs, of which the process may run on 32. Gives a way to put it in control groups."""
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(32), raising=False)
    monkeypatch.setattr(limits, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "GROUPS", tmp_path)
    for name in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"):
        monkeypatch.delenv(name, raising=False)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def version_1(quota):
    limits = {"cpu/cpu.cfs_quota_us": quota, "cpu/cpu.cfs_period_us": 100_000}
    return limits | {"own": "4:memory:/x\n1:cpu,cpuacct:/docker/not-mounted"}


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({}, 32),
        ({"own": "0::/", "cpu.max": "max 100000"}, 32),
        ({"own": "0::/", "cpu.max": "250000 100000"}, 2),
        ({"own": "0::/", "cpu.max": "50000 100000"}, 1),
        ({"own": "0::/a/b", "a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        (version_1(400_000), 4),
        (version_1(-1), 32),
    ],
)
def test_threads_keep_within_the_affinity_and_any_quota(machine, files, threads):
    machine(files)
    assert limits.usable_threads(48) == threads


@pytest.mark.parametrize(
    ("variables", "threads"),
    [
        ({"SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "8"}, 4),
        ({"SLURM_CPUS_ON_NODE": "8"}, 8),
        ({"SLURM_CPUS_PER_TASK": "4", "OMP_NUM_THREADS": "6"}, 6),
        ({"SLURM_CPUS_PER_TASK": "", "OMP_NUM_THREADS": "0"}, 32),
    ],
)
def test_threads_follow_slurm_unless_the_user_says_otherwise(monkeypatch, variables, threads):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert limits.usable_threads(48) == threads


@pytest.mark.parametrize(("asked", "used"), [(None, 1), (2, 2)])
def test_a_run_takes_the_usable_threads_and_gives_torch_its_own_back(machine, asked, used):
    machine(version_1(100_000))
    with restoring_torch_settings():
        torch.set_num_threads(3)
        preset = tiny_preset({"runtime.threads": asked, "method": "naive", "data.tasks": 1})
        run = birt_engine.open_run(birt_engine.train(preset).id)
        assert (run.history().starts[0].threads, torch.get_num_threads()) == (used, 3)
