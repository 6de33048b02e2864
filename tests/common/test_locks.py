"""File systems without flock, as on many clusters."""

import errno
import socket
import subprocess
import sys

import pytest

import birt_engine
from birt_engine import InputError
from birt_engine.common import locks
from birt_engine.runs.folder import Run
from birt_engine.runs.heartbeat import HEARTBEAT_FILE, LOCK_FILE, claim
from tests.runs.helpers import written_run
from tests.support import tiny_preset

fcntl = pytest.importorskip("fcntl")
KILLED_HOLDER = """
import os, sys, filelock
lease = filelock.SoftFileLease(sys.argv[1], lease_duration=float(sys.argv[2]))
lease.acquire()
os._exit(0)
"""


@pytest.fixture(autouse=True, params=[errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def no_flock(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, "No locks here")

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.5)


@pytest.mark.filterwarnings("error")
def test_a_lease_keeps_two_writers_apart():
    run = written_run()
    with claim(run.path):
        (run.path / HEARTBEAT_FILE).unlink()
        with pytest.raises(InputError, match="is live"):
            run.delete()
    run.delete()
    assert not run.path.exists()


@pytest.mark.parametrize("no_flock", [errno.ENOLCK], indirect=True)
@pytest.mark.parametrize("host", [socket.gethostname(), "another-host"])
def test_a_killed_writer_does_not_keep_its_run(host):
    run = Run.create(tiny_preset({"method": "naive"}))
    lease = run.path / f"{LOCK_FILE}.lease"
    subprocess.run([sys.executable, "-c", KILLED_HOLDER, lease, "0.5"], check=True)
    assert socket.gethostname() in lease.read_text()
    lease.write_text(lease.read_text().replace(socket.gethostname(), host))
    assert birt_engine.resume(run).status == "finished"
