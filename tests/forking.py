"""Real child processes that need not import torch, as they are forked from one that has."""

import contextlib
import multiprocessing
import os
import runpy
import subprocess
import sys
import threading
import traceback
from functools import cache
from multiprocessing import reduction
from multiprocessing.connection import wait
from pathlib import Path


@cache
def _server():
    from multiprocessing import forkserver

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.preloaded"])
    with (
        contextlib.chdir(Path(__file__).parents[1]),  # where the server finds that module
        contextlib.redirect_stderr(sys.__stderr__),  # a running app's has no descriptor
    ):
        forkserver.ensure_running()
    return context


class _Descriptor(int):
    """Arrives in the child as an open file descriptor."""

    def __reduce__(self):
        return _receive, (reduction.DupFd(int(self)),)


def _receive(duplicate):
    return duplicate.detach()


def _run_child(target, arguments, streams, environment):
    os.environ.clear()
    os.environ.update(environment)
    for number, descriptor in streams.items():
        os.dup2(descriptor, number)
    for descriptor in set(streams.values()):
        os.close(descriptor)
    # The server's streams remember what kind of file they were opened on.
    sys.stdin, sys.stdout, sys.stderr = (
        os.fdopen(number, mode, buffering=1, closefd=False) for number, mode in enumerate("rww")
    )
    target(*arguments)


def fork(target, arguments, streams, environment=None):
    """Start `target(*arguments)`. `streams` maps 0, 1 and 2 to this process's descriptors."""
    streams = {number: _Descriptor(descriptor) for number, descriptor in streams.items()}
    request = (target, arguments, streams, dict(environment or os.environ))
    process = _server().Process(target=_run_child, args=request, daemon=True)
    process.start()
    return process


def _run_module(name):
    from birt_engine.common.processes import released

    released.__init__()  # its parent may be a worker that has been released
    os.setsid()
    os.fsync = lambda _: None
    ForkingPopen.has_torch, subprocess.Popen = True, ForkingPopen
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _fork_from_here(name, streams, environment):
    if pid := os.fork():
        return pid

    def run():
        os.closerange(3, 1024)  # or another worker would never see the end of its stdin
        _run_module(name)

    try:
        _run_child(run, (), streams, dict(environment))
        os._exit(0)
    finally:
        traceback.print_exc()
        os._exit(1)


class ForkingPopen(subprocess.Popen):
    """Forks the product's own `python -P -m MODULE`, and starts anything else as usual."""

    has_torch = False  # true of a process that was forked, which forks its own children
    _forked = None

    def _execute_child(self, command, *rest):
        if list(command[:3]) != [sys.executable, "-P", "-m"] or len(command) != 4:
            return super()._execute_child(command, *rest)
        environment, pipes = rest[5], rest[9:15]
        ends = enumerate([pipes[0], pipes[3], pipes[5]])
        streams = {number: end for number, end in ends if end != -1}
        if self.has_torch:
            self.pid = _fork_from_here(command[3], streams, environment)
        else:
            self._forked = fork(_run_module, command[3:], streams, environment)
            self.pid = self._forked.pid
        return self._close_pipe_fds(*pipes)

    def poll(self):
        if not self._forked:
            return super().poll()
        with self._waitpid_lock:  # the exit status can be read only once
            self.returncode = self._forked.exitcode
        return self.returncode

    def wait(self, timeout=None):
        if not self._forked:
            return super().wait(timeout)
        if self.poll() is None and not wait([self._forked.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()


def end_queue():
    """Kill what a test left of the queue, as its processes would outlive the test."""
    from birt_engine.studies.queue.state import editing_queue, queue_file

    if queue_file().exists():
        with editing_queue() as queue:
            for process in [queue.dispatcher, *(entry.owner for entry in queue.entries)]:
                if process and process.pid != os.getpid() and process.is_running():
                    os.kill(process.pid, 9)
            queue.entries, queue.dispatcher = [], None


# Functions for a worker, which cannot import a test's own module.


def hang(*_):
    threading.Event().wait()


def lose_the_server(*_):
    raise OSError("the server is down")


def count_and_print(progress):
    progress("Counting", 0, 2)
    print("not an answer")
    return os.read(0, 1), os.getsid(0) == os.getpid() if os.name != "nt" else True


def die(_):
    sys.exit("no driver")
