import subprocess
import sys

import pytest

from birt_engine import InputError
from birt_engine.common.processes import Worker, WorkerDiedError, start_python
from tests.forking import count_and_print, die, lose_the_server


def test_a_worker_answers_each_call_and_says_how_it_died():
    worker, reports = Worker(), []
    answer = worker.submit(count_and_print, lambda *report: reports.append(report))
    # No library can read the calls from stdin, and no terminal's signal reaches the worker.
    assert answer.result() == (b"", True)
    assert reports == [("Counting", 0, 2)]
    with pytest.raises(InputError, match="OSError: the server is down"):
        worker.submit(lose_the_server).result()
    with pytest.raises(WorkerDiedError, match=r"ended with status 1\. no driver"):
        worker.submit(die).result()
    worker.close()


def test_on_windows_a_process_gets_its_own_console_and_leaves_its_job_if_it_may(monkeypatch):
    tries = []

    def popen(command, creationflags):
        tries.append(creationflags)
        if len(tries) == 1:
            raise PermissionError

    monkeypatch.setattr(subprocess, "Popen", popen)
    monkeypatch.setattr(sys, "platform", "win32")
    start_python("anything", sys.executable)
    assert tries == [0x09000200, 0x08000200]
