"""Submitting a sweep's runs to Slurm, one job each, and following or cancelling them."""

import math
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from birt_engine.common.control import Control
from birt_engine.common.errors import InputError
from birt_engine.common.files import replace_text
from birt_engine.common.text import slug
from birt_engine.runs.folder import Run
from birt_engine.studies.sweeps.members import sweep_folder, sweep_lock
from birt_engine.studies.sweeps.statuses import dequeue, mark, needs_training

if TYPE_CHECKING:
    from submitit import Executor

JOB_FILE = "slurm-job"
MAX_REQUEUES = 50
_WARNING_SECONDS = 90
_SHORTEST_MINUTES = 3  # Slurm may send the warning up to a minute early
_LARGEST_ARRAY = 1000  # Slurm's default MaxArraySize allows no more
_POLL_SECONDS = 0.2
_QUEUE_POLL_SECONDS = 10.0
_COMMAND_SECONDS = 120.0


@dataclass(frozen=True)
class Resources:
    """What each job asks for."""

    partition: str | None = None
    gpus: int = 1
    cpus: int = 4
    seconds: float = 4 * 3600
    at_once: int | None = None
    sbatch: Sequence[str] = ()  # further options, as NAME=VALUE or NAME

    def __post_init__(self) -> None:
        if self.seconds < 60 * _SHORTEST_MINUTES:
            message = (
                f"A job is told to save {_WARNING_SECONDS} s before its limit, or up to a minute "
                f"earlier. Give it at least {_SHORTEST_MINUTES}m. A bare number is seconds."
            )
            raise InputError("The time limit is too short", message)

    def parameters(self) -> dict[str, Any]:
        # In submitit's spelling, so that each replaces our option of that name.
        options = (option.lstrip("-").partition("=") for option in self.sbatch)
        further = {name.replace("-", "_"): value if is_ else True for name, is_, value in options}
        cpus = further.get("cpus_per_task", self.cpus)
        quoted = shlex.quote(str(cpus))
        return {
            "partition": self.partition,
            "gres": f"gpu:{self.gpus}" if self.gpus else None,
            "cpus_per_task": self.cpus,
            "time": math.ceil(self.seconds / 60),
            "signal_delay_s": _WARNING_SECONDS,
            "array_parallelism": self.at_once or _LARGEST_ARRAY,
            "wckey": None,
            "stderr_to_stdout": True,
            # Since Slurm 22.05, srun does not inherit the job's CPUs for each task.
            "srun_args": [f"--cpus-per-task={cpus}"],
            "setup": [f"export OMP_NUM_THREADS={quoted} MKL_NUM_THREADS={quoted}"],
            "additional_parameters": further
            | ({} if "no_requeue" in further else {"requeue": True}),
        }


def require_slurm() -> None:
    if missing := [name for name in ("sbatch", "srun", "squeue") if not shutil.which(name)]:
        message = f"{missing[0]} is not on the PATH. Use a login node, or leave out --slurm."
        raise InputError("There is no Slurm here", message)
    if find_spec("submitit") is None:
        raise InputError("Slurm needs submitit", "Run pip install submitit.")
    queued_jobs()


def slurm_executor(sweep: str, resources: Resources) -> "Executor":
    """Never submitit's AutoExecutor, which would quietly train on the login node."""
    from submitit import SlurmExecutor

    executor = SlurmExecutor(sweep_folder(sweep) / "slurm", max_num_timeout=MAX_REQUEUES + 1)
    executor.update_parameters(job_name=slug(sweep), **resources.parameters())
    return executor


def _ask(*command: str) -> str:
    try:
        reply = subprocess.run(command, capture_output=True, text=True, timeout=_COMMAND_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError("Slurm does not answer", str(error)) from error
    if reply.returncode:
        raise InputError("Slurm does not answer", reply.stderr.strip())
    return reply.stdout


def queued_jobs() -> set[str]:
    """The user's pending and running jobs. Unlike sacct, squeue needs no accounting database."""
    return set(_ask("squeue", "--me", "--all", "--array", "--noheader", "--format=%i").split())


def job_of(run: Run) -> str | None:
    """The id of the job that the run was last submitted as."""
    try:
        return (run.path / JOB_FILE).read_text().strip()
    except OSError:
        return None


def submitted(runs: Iterable[Run]) -> list[Run]:
    """Those whose jobs are pending or running."""
    jobs = [(run, job) for run in runs if (job := job_of(run)) and needs_training(run)]
    in_queue = queued_jobs() if jobs and shutil.which("squeue") else set()
    return [run for run, job in jobs if job in in_queue]


def submit(sweep: str, runs: Sequence[Run], executor: "Executor") -> list[str]:
    """Submit those that are neither done nor under way, and return the jobs' ids."""
    from submitit.core.utils import FailedJobError

    from birt_engine.studies.sweeps.slurm_job import RunJob

    ids: list[str] = []
    with sweep_lock(sweep):
        busy = {run.path for run in submitted(runs)}
        runs = [r for r in runs if needs_training(r) and not r.is_live and r.path not in busy]
        for run in runs:
            mark(run, "queued")
        try:
            for start in range(0, len(runs), _LARGEST_ARRAY):
                array = runs[start : start + _LARGEST_ARRAY]
                jobs = executor.map_array(RunJob(MAX_REQUEUES), [str(run.path) for run in array])
                for run, job in zip(array, jobs, strict=True):
                    ids.append(job.job_id)
                    replace_text(run.path / JOB_FILE, job.job_id)
        except (FailedJobError, OSError) as error:
            remedy = "Check --partition, --gpus, --cpus, --time-limit and --sbatch."
            message = f"{str(error).strip()}\n{remedy}"
            raise InputError("Slurm refused the sweep", message) from error
        finally:
            for run in runs[len(ids) :]:
                dequeue(run, "It could not be submitted.")
    return ids


def follow(runs: Sequence[Run], control: Control, on_poll: Callable[[], None]) -> None:
    """Until their jobs have left the queue, or `control` stops the wait."""
    jobs, due = {job_of(run) for run in runs}, 0.0
    while not control.stop_cause:
        if time.monotonic() >= due:
            due = time.monotonic() + _QUEUE_POLL_SECONDS
            with suppress(InputError):  # a controller that is restarting has lost no job
                if not jobs & queued_jobs():
                    return _fail_unstarted(runs)
        on_poll()
        time.sleep(_POLL_SECONDS)
    return None


def _fail_unstarted(runs: Sequence[Run]) -> None:
    for run in runs:
        logs = sweep_folder(run.record.sweep or "") / "slurm"
        dequeue(run, f"Slurm job {job_of(run)} ended before the run began. See {logs}.", "failed")


def cancel(runs: Sequence[Run], cause: str) -> None:
    """Cancel the jobs of those that have one, and wait for the running ones to save and stop."""
    if cancelled := submitted(runs):
        _ask("scancel", *sorted(str(job_of(run)) for run in cancelled))
    deadline = time.monotonic() + _COMMAND_SECONDS
    while any(run.is_live for run in cancelled) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    for run in runs:
        dequeue(run, cause)
