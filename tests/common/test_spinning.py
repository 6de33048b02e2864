import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest
import torch

from birt_engine.common import spinning
from birt_engine.training.hardware import restoring_torch_settings


@pytest.mark.parametrize(
    ("own", "milliseconds"),
    [({}, "1"), ({"KMP_BLOCKTIME": "30"}, "30"), ({"OMP_WAIT_POLICY": "active"}, "None")],
)
def test_the_commands_limit_all_spinning_but_gnus_before_torch_is_imported(own, milliseconds):
    script = (
        "import birt_tui, os, sys; "
        "print(os.getenv('KMP_BLOCKTIME'), os.getenv('GOMP_SPINCOUNT'), 'torch' in sys.modules)"
    )
    environment = {k: v for k, v in os.environ.items() if "OMP_" not in k and "KMP_" not in k}
    said = subprocess.check_output([sys.executable, "-c", script], env=environment | own, text=True)
    assert said.split() == [milliseconds, "None", "False"]


@pytest.mark.parametrize(
    ("cpus", "threads", "loads", "teams"),
    [
        (2, 2, [0, 0.2, 1, 1, 0, 0.9], [0, 0, 1, 1, 0, 1]),
        (8, 2, [5, 7], [0, 7]),  # others may have the six CPUs that it leaves
        (8, 4, [4.5], [2]),
    ],
)
def test_idle_teams_outnumber_the_cpus_only_while_others_want_them(
    monkeypatch, cpus, threads, loads, teams
):
    kept, seen = [], []

    @contextmanager
    def idle_teams(count):
        assert threads + count * (threads - 1) > cpus
        kept.append(count)
        yield
        kept.pop()

    def others_loads(*_):
        for load in loads:
            yield load
            seen.append(sum(kept))

    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(cpus), raising=False)
    monkeypatch.setattr(spinning, "_idle_teams", idle_teams)
    monkeypatch.setattr(spinning, "_others_loads", others_loads)
    spinning._watch(threads, threading.Event())
    assert (seen, kept) == (teams, [])


def test_the_load_leaves_out_its_own_work_and_the_cpus_of_others(monkeypatch):
    now = SimpleNamespace(seconds=0)

    def wait(_):
        now.seconds += 2

    def cpu_times(percpu):
        return [SimpleNamespace(user=now.seconds, nice=0, system=0)] * 4

    clocks = SimpleNamespace(monotonic=lambda: now.seconds, process_time=lambda: 1.25 * now.seconds)
    monkeypatch.setattr(spinning, "time", clocks)
    monkeypatch.setattr(psutil, "cpu_times", cpu_times)
    assert next(spinning._others_loads([0, 1], SimpleNamespace(wait=wait))) == 0.75


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU's OpenMP")
def test_giving_way_changes_no_sum_and_leaves_no_thread_behind(monkeypatch):
    is_crowded = threading.Event()

    def others_loads(cpus, ended):
        yield len(cpus)
        is_crowded.set()
        ended.wait()

    monkeypatch.setattr(spinning, "_others_loads", others_loads)
    numbers = torch.randn(1_000_000, generator=torch.Generator().manual_seed(0))
    with restoring_torch_settings():
        torch.set_num_threads(2)
        alone, before = numbers.sum(), set(threading.enumerate())
        with spinning.sharing_cores():
            assert is_crowded.wait(60)
            assert len(set(threading.enumerate()) - before) >= 2
            assert numbers.sum() == alone
    assert set(threading.enumerate()) <= before
