"""Runs a small sweep through a real Slurm, with one requeue. `make slurm-check` calls this.

It needs Linux, root, and Debian's packages slurm-wlm, munge and iproute2. Slurm gets a temporary
folder, and namespaces of its own: its only network is a loopback that nothing else can reach, and
every process that it starts ends with this script.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from safetensors.numpy import load_file

import birt_engine
from birt_engine.runs.folder import Run
from birt_engine.studies.sweeps.slurm import job_of, queued_jobs

PROGRAMS = ("unshare", "ip", "munged", "slurmctld", "slurmd", "sbatch")
NAMESPACES = ("--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc")
BIRT_TUI = (sys.executable, "-m", "birt_tui")
SETTINGS = ("--set=training.epochs=4", "--set=runtime.device=cpu", "--set=runtime.threads=1")
SWEEP = (*BIRT_TUI, "sweep", "digits", "--name=check", "--seeds=0,1", *SETTINGS)
ON_SLURM = ("--slurm", "--gpus=0", "--cpus=1", "--time-limit=20m")
PATIENCE_SECONDS = 900
# A requeued job waits until its credential has expired, which by default takes two minutes.
CONFIGURATION = """
ClusterName=check
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=20
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=1
PartitionName=all Nodes=localhost Default=YES State=UP
"""


def main() -> None:
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        sys.exit(f"{missing[0]} is missing. As root, run: apt install slurm-wlm munge iproute2")
    if os.geteuid():
        sys.exit("Slurm's daemons need root. Run this with sudo, or in a container.")
    if sys.argv[1:] != ["--isolated"]:
        os.execvp("unshare", ["unshare", *NAMESPACES, sys.executable, __file__, "--isolated"])
    if os.getpid() != 1:
        sys.exit("--isolated is for the script's own use.")
    with tempfile.TemporaryDirectory(prefix="slurm-check-") as name:
        folder = Path(name)
        os.environ |= {"BIRT_TUI_HOME": f"{folder}/home", "SLURM_CONF": f"{folder}/slurm.conf"}
        daemons: list[subprocess.Popen[bytes]] = []
        try:
            start_slurm(folder, daemons)
            check_sweep(folder)
        except BaseException:
            for log in folder.rglob("*.out"):
                print(f"--- {log.name}", *log.read_text().splitlines()[-15:], sep="\n")
            raise
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait(60)


def start_slurm(folder: Path, daemons: list[subprocess.Popen[bytes]]) -> None:
    def start(*command: str) -> None:
        with (folder / f"{command[0]}.out").open("w") as log:
            daemons.append(subprocess.Popen(command, stdout=log, stderr=log, cwd=folder))

    socket.sethostname("localhost")
    output_of("ip", "link", "set", "lo", "up")
    # glibc resolves no IPv4 address for Slurm on a machine that has only 127.0.0.1.
    output_of("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    folder.chmod(0o711)  # munged insists that anyone can reach its socket
    files = (f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed"))
    start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
    wait_until("munge starts", (folder / "munge.socket").exists)
    start("slurmctld", "-D")
    start("slurmd", "-D")
    wait_until("the node is idle", lambda: output_of("sinfo", "-h", "--format=%t") == "idle", 60)
    print(f"Started {output_of('sinfo', '--version')}.")


def check_sweep(folder: Path) -> None:
    output_of(*SWEEP, *ON_SLURM)
    first, second = (birt_engine.open_run(s.id) for s in sorted_by_seed())
    output_of(*SWEEP, *ON_SLURM)
    require(queued_jobs() == {job_of(first), job_of(second)}, "Asking twice submits 2 jobs in all")

    wait_until("the first run trains", lambda: first.history().images_done > 0)
    output_of("scancel", "--signal=USR2", str(job_of(first)))  # as Slurm does before the limit
    wait_until("the queue is empty", lambda: not queued_jobs())
    require([s.status for s in sorted_by_seed()] == ["finished"] * 2, "Both runs finished")
    requeues = (folder / "slurmctld.out").read_text().count("Requeuing JobId=")
    require(requeues == 1, "Slurm requeued one job, once")

    alone = json.loads(output_of(*BIRT_TUI, "run", "digits", "--headless", "--json", *SETTINGS))
    is_same = weights_of(first) == weights_of(birt_engine.open_run(alone["id"]))
    require(is_same, "The requeued run has the weights of one that was never stopped")
    print(output_of(*BIRT_TUI, "report", "check"))


def sorted_by_seed() -> list[birt_engine.RunSummary]:
    return sorted(birt_engine.list_runs(), key=lambda summary: summary.preset.seed)


def weights_of(run: Run) -> dict[str, bytes]:
    tensors = load_file(run.path / "weights.safetensors")
    return {name: tensor.tobytes() for name, tensor in tensors.items()}


def output_of(*command: str) -> str:
    return subprocess.check_output(command, text=True, timeout=PATIENCE_SECONDS).strip()


def wait_until(what: str, holds: Callable[[], bool], seconds: float = PATIENCE_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"FAILED: waited {seconds} s until {what}.")
        time.sleep(0.5)


def require(holds: bool, claim: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {claim}.")
    print(f"{claim}.", flush=True)


if __name__ == "__main__":
    main()
