"""The process that gives waiting runs to workers. It starts when there is work, and exits after.

It never imports torch, so it outlives a worker that crashes or is killed, and puts that worker's
run back. If it is killed itself, its workers save their runs, and start another dispatcher.
"""

import os
import signal
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from birt_engine.common.control import OUT_OF_TIME, Control, stopping_on_signals
from birt_engine.common.errors import InputError
from birt_engine.common.limits import own_groups
from birt_engine.common.processes import Worker, WorkerDiedError
from birt_engine.runs.folder import Run
from birt_engine.studies.queue.devices import gpu_variables
from birt_engine.studies.queue.state import Entry, Queue, editing_queue, queue_stamp
from birt_engine.studies.queue.turns import train_in_worker
from birt_engine.studies.sweeps.statuses import mark, status_of

_POLL_SECONDS = 0.2
_CHECK_SECONDS = 5.0  # for what changes no file, such as the death of the app
_SAVING_SECONDS = 60.0
_MOST_CRASHES = 2
_MOST_KILLS = 30  # from outside, which says nothing against the run
_KILLED = (-9, -signal.SIGTERM)
_OUT_OF_RAM = "The system killed its process for want of RAM. Free some, or run fewer at once."


@dataclass(eq=False)
class _Slot:
    """A worker, which serves one device and one environment."""

    worker: Worker
    serves: tuple[str, str]
    path: Path
    answer: Future[bool] | None = None
    oom_kills: int = 0  # when its run began


class Dispatcher:
    def __init__(self) -> None:
        self._busy: list[_Slot] = []
        self._check_due = 0.0

    def serve(self, control: Control) -> None:
        stamp = None
        try:
            while not control.stop_cause:
                has_news = queue_stamp() != stamp or any(map(_has_answered, self._busy))
                if has_news or time.monotonic() >= self._check_due:
                    stamp = queue_stamp()
                    if not self._dispatch():
                        return
                time.sleep(_POLL_SECONDS)
        finally:
            for slot in self._busy:
                slot.worker.release()
            for slot in self._busy:
                slot.worker.close(_SAVING_SECONDS)

    def _dispatch(self) -> bool:
        """Start all that can start. Returns False once there is nothing left to do."""
        ended = list(filter(_has_answered, self._busy))
        self._busy = [slot for slot in self._busy if slot not in ended]
        with editing_queue() as queue:
            # On Windows, the process that was started may be a launcher, and this its child.
            if not queue.dispatcher or queue.dispatcher.pid not in (os.getpid(), os.getppid()):
                return False
            idle = [slot for slot in ended if _account_for(slot, queue)]
            queue.recover(except_pids=[slot.worker.pid for slot in self._busy])
            for entry in [entry for entry in queue.entries if not entry.owner]:
                is_late = entry.deadline is not None and time.time() >= entry.deadline
                if is_late or not entry.path.exists():
                    queue.drop(entry, OUT_OF_TIME)
            while turn := queue.next_turn():
                self._assign(*turn, queue, idle)
            has_work = any(not e.foreground and (e.owner or e.wants_a_turn) for e in queue.entries)
            if is_done := not (has_work or self._busy or ended):
                queue.dispatcher = None
        for slot in self._busy:  # only now, so that no worker trains what the file does not say
            if slot.answer is None:
                slot.oom_kills = _oom_kills()
                slot.answer = slot.worker.submit(partial(train_in_worker, slot.path))
        for slot in ended:
            if slot not in self._busy:
                slot.worker.close(_SAVING_SECONDS)
        self._check_due = 0.0 if ended else time.monotonic() + _CHECK_SECONDS
        return not is_done

    def _assign(self, entry: Entry, device: str, queue: Queue, idle: list[_Slot]) -> None:
        serves = device, entry.environment
        if slot := next((slot for slot in idle if slot.serves == serves), None):
            idle.remove(slot)
            slot.path, slot.answer = entry.path, None
        else:
            environment = queue.environments[entry.environment]
            variables = environment.worker_variables() | gpu_variables(device)
            folder = environment.folder if os.path.isdir(environment.folder) else None
            try:
                slot = _Slot(Worker(variables, environment.python, folder), serves, entry.path)
            except OSError as error:
                queue.drop(entry, f"Its process could not start: {error}", "failed")
                return
        entry.take(device, slot.worker.pid)
        self._busy.append(slot)


def _has_answered(slot: _Slot) -> bool:
    return slot.answer is not None and slot.answer.done()


def _account_for(slot: _Slot, queue: Queue) -> bool:
    """Deal with a run that its worker left without a word. Says whether to use the worker again.

    Only a worker whose run finished is used again, since a CUDA error outlasts its run.
    """
    assert slot.answer
    error, entry = slot.answer.exception(), queue.find(slot.path)
    if not (entry and entry.owner and entry.owner.pid == slot.worker.pid):
        return not error and slot.answer.result()
    if not isinstance(error, WorkerDiedError):
        queue.drop(entry, getattr(error, "message", "Its ending was not recorded."), "failed")
        return False
    is_out_of_ram = error.status in _KILLED and _oom_kills() > slot.oom_kills
    entry.deaths += 1
    was_killed = error.status in _KILLED and not is_out_of_ram
    if entry.deaths < (_MOST_KILLS if was_killed else _MOST_CRASHES):
        if entry.deaths >= _MOST_CRASHES:  # it must not hold up the others
            queue.entries.sort(key=lambda each: each is entry)
        queue.put_back(entry)
        return False
    cause = _OUT_OF_RAM if is_out_of_ram else error.message
    queue.drop(entry, cause, "failed")
    with suppress(InputError):
        if status_of(run := Run(entry.path)) == "interrupted":
            mark(run, "interrupted", cause)
    return False


def _oom_kills() -> int:
    """How many processes in this one's control group Linux has killed for want of RAM."""
    for group in own_groups("memory"):
        for name in ("memory.events", "memory.oom_control"):  # versions 2 and 1
            with suppress(OSError, KeyError):
                counts = dict(map(str.split, (group / name).read_text().splitlines()))
                return int(counts["oom_kill"])
    return 0


if __name__ == "__main__":
    with stopping_on_signals((shutdown := Control()).stop):
        Dispatcher().serve(shutdown)
