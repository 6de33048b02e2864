"""The queue's file: which runs train or wait, in order, and whose turn is next."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from birt_engine.common.control import ON_REQUEST
from birt_engine.common.errors import InputError
from birt_engine.common.files import remove, replace_text
from birt_engine.common.locks import lock_at
from birt_engine.common.paths import runs_folder
from birt_engine.common.processes import own_variables, start_python
from birt_engine.common.text import slug
from birt_engine.common.transfer import start_thread
from birt_engine.runs.folder import Run
from birt_engine.runs.heartbeat import Writer, live_writer
from birt_engine.studies.sweeps.statuses import dequeue, mark

# The variables that a run takes from the shell that queued it. Secrets are never stored.
_CARRIED = (
    *("BIRT_TUI_", "PYTHONPATH", "LD_LIBRARY_PATH", "CUDA_", "PYTORCH_", "TORCH_"),
    *("OMP_", "MKL_", "KMP_", "HF_", "MLFLOW_", "WANDB_"),
)
_SECRETS = ("KEY", "TOKEN", "PASSWORD", "SECRET")
# A dispatcher stands by once the app has trained a run for this long, in case the app is killed.
_UNWATCHED_SECONDS = 20.0


def _is_carried(variable: str) -> bool:
    return variable.startswith(_CARRIED) and not any(word in variable for word in _SECRETS)


def _variables() -> dict[str, str]:
    variables = own_variables()
    if variables.get("BIRT_TUI_HOME"):  # it may be relative to the working folder
        variables["BIRT_TUI_HOME"] = str(runs_folder().parent)
    return variables


class Environment(BaseModel):
    """What a worker needs to train a run as the process that queued it would have."""

    python: str
    folder: str
    variables: dict[str, str]
    plug_ins_read: float | None = None  # a plug-in may be edited, so no earlier worker will do

    @classmethod
    def current(cls) -> Self:
        variables = {name: value for name, value in _variables().items() if _is_carried(name)}
        return cls(python=sys.executable, folder=os.getcwd(), variables=variables)

    def worker_variables(self) -> dict[str, str]:
        return {k: v for k, v in os.environ.items() if not _is_carried(k)} | self.variables


class Entry(BaseModel):
    """One run in the queue."""

    path: Path
    asked_device: str  # as `runtime.device` names it
    capacity: dict[str, int]  # for each device that it may use, how many runs may share that
    environment: str = ""  # its key in `Queue.environments`
    experiment: str = ""  # the same for runs that differ only in their seed, and so take as long
    progress: float = 0.0  # when it was queued
    encoding: str = ""  # the same for runs that share their encoded images
    encoding_seconds: float = 0.0  # as forecast, until some run has encoded them
    deadline: float | None = None
    at_once: bool = False  # it does not wait for a free device
    foreground: bool = False  # it ends with its command, and no worker takes it over
    request: Literal["stop", "pause"] | None = None
    deaths: int = 0  # of the workers that trained it
    owner: Writer | None = None  # the process that has taken it
    device: str | None = None
    taken_at: float = 0.0

    @property
    def wants_a_turn(self) -> bool:
        return self.owner is None and self.request is None

    @property
    def needs_dispatcher(self) -> bool:
        is_long = self.owner is not None and time.time() - self.taken_at > _UNWATCHED_SECONDS
        return not self.foreground and (self.wants_a_turn or is_long)

    def take(self, device: str, pid: int) -> None:
        self.owner, self.device, self.taken_at = Writer.of(pid), device, time.time()


class Queue(BaseModel):
    entries: list[Entry] = []
    environments: dict[str, Environment] = {}
    # Seconds for a whole run once it has loaded, by `Entry.experiment`.
    forecast: dict[str, float] = {}
    measured: dict[str, float] = {}
    dispatcher: Writer | None = None

    @property
    def has_dispatcher(self) -> bool:
        return self.dispatcher is not None and self.dispatcher.is_running()

    def find(self, path: Path) -> Entry | None:
        return next((entry for entry in self.entries if entry.path == path), None)

    def next_turn(self) -> tuple[Entry, str] | None:
        """The first run that can start, and its device. None overtakes another for a device."""
        running = [entry for entry in self.entries if entry.owner]
        awaited: set[str] = set()
        for entry in self.entries:
            may_start = entry.wants_a_turn and (entry.at_once or entry.capacity.keys() - awaited)
            if may_start and not live_writer(entry.path):  # a notebook may be training it
                if device := _free_device(entry, running, awaited):
                    return entry, device
                awaited |= entry.capacity.keys()
        return None

    def put_back(self, entry: Entry) -> None:
        """Its process has let go of it unfinished. It keeps its place, unless it was to stop."""
        entry.owner = entry.device = None
        entry.at_once = False
        if entry.foreground or entry.request == "stop":
            self.drop(entry, ON_REQUEST)
            return
        with suppress(InputError):  # a run that was deleted leaves the queue at its turn
            run = Run(entry.path)
            entry.progress = run.summary().progress
            mark(run, "queued")

    def drop(
        self, entry: Entry, cause: str, status: Literal["stopped", "failed"] = "stopped"
    ) -> None:
        """A run that has recorded no ending of its own gets this one."""
        self.entries = [each for each in self.entries if each is not entry]
        with suppress(InputError):
            dequeue(Run(entry.path), cause, status)

    def recover(self, except_pids: Collection[int] = ()) -> None:
        """Put back the runs whose process has died, as all have after a reboot."""
        for entry in list(self.entries):
            if entry.owner and entry.owner.pid not in except_pids and not entry.owner.is_running():
                self.put_back(entry)


def _free_device(entry: Entry, running: list[Entry], awaited: set[str]) -> str | None:
    """The least busy one. Runs share a device only if all of them allow it."""
    sharing = {name: [each for each in running if each.device == name] for name in entry.capacity}
    for name in sorted(sharing, key=lambda name: len(sharing[name])):
        room = min(each.capacity[name] for each in [entry, *sharing[name]])
        if entry.at_once or (len(sharing[name]) < room and name not in awaited):
            return name
    return None


def queue_file() -> Path:
    """Each user, host and Slurm job has a queue of its own, even where they share a home."""
    # A Mac's name changes with its network.
    place = f"{socket.gethostname()}-{os.getuid()}" if sys.platform == "linux" else "local"
    job = slug(os.environ.get("SLURM_JOB_ID") or "queue")
    return runs_folder().with_name("queue") / slug(place) / f"{job}.json"


def queue_stamp() -> object:
    """It changes whenever the queue does, and costs far less than reading it."""
    with suppress(OSError):
        status = queue_file().stat()
        return status.st_ino, status.st_mtime_ns, status.st_size
    return None


def read_queue() -> Queue:
    """Readers need no lock, as the file is replaced whole."""
    try:
        return Queue.model_validate_json(queue_file().read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return Queue()
    except ValidationError as error:
        message = "Remove the file, and queue its runs again with `birt-tui resume RUN --detach`."
        raise InputError(f"Damaged queue {queue_file()}", message) from error


@contextmanager
def editing_queue() -> Iterator[Queue]:
    """Change the queue as one step. If it then needs a dispatcher and has none, start one."""
    file = queue_file()
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with lock_at(file.with_name("lock")).acquire(timeout=-1, poll_interval=0.01):
        queue = read_queue()
        before = queue.model_dump_json()
        if not queue.has_dispatcher:
            queue.dispatcher = None
            queue.recover()
        yield queue
        if not queue.dispatcher and any(entry.needs_dispatcher for entry in queue.entries):
            queue.dispatcher = _start_dispatcher(file.parent)
        in_use = {entry.environment for entry in queue.entries}
        queue.environments = {k: v for k, v in queue.environments.items() if k in in_use}
        if not (queue.entries or queue.dispatcher):
            remove(file)
        elif (after := queue.model_dump_json()) != before:
            replace_text(file, after)


def revive(queue: Queue) -> None:
    """Whoever looks at the queue sets it going again, after a reboot or a kill."""
    owners = [entry.owner for entry in queue.entries if entry.owner]
    if not queue.has_dispatcher and (
        any(entry.needs_dispatcher for entry in queue.entries)
        or not all(owner.is_running() for owner in owners)
    ):
        with editing_queue():
            pass


def _start_dispatcher(folder: Path) -> Writer:
    """It waits for the queue's lock, and so finds itself named there."""
    with (folder / "dispatcher.log").open("wb") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        module = "birt_engine.studies.queue.dispatcher"
        process = start_python(module, sys.executable, env=_variables(), cwd=folder, **streams)
    dispatcher = Writer.of(process.pid)
    start_thread(process.wait, "reap")
    return dispatcher
