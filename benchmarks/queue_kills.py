"""Does the queue keep its promises while its processes are killed?

    python -m benchmarks.queue_kills [--runs 40] [--kills 100] [--devices 4] [--submitters 3]

Several processes queue tiny runs for simulated GPUs, which are really the CPU. Workers are then
killed with SIGKILL at random moments, and the dispatcher too, once for every ten of them.
"""

import argparse
import os
import random
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import combinations
from typing import Any
from unittest import mock

import psutil

import birt_engine
from birt_engine.common.processes import Worker
from birt_engine.runs.events import StatusChanged
from birt_engine.runs.heartbeat import live_writer
from birt_engine.runs.lookup import scan_runs
from birt_engine.studies.queue import api
from birt_engine.studies.queue.state import read_queue, revive

SETTINGS = {
    "data.tasks": 3,
    "data.train_per_class": 10,
    "data.test_per_class": 6,
    "model.width": 16,
    "model.heads": 2,
    "model.mlp_width": 16,
    "training.epochs": 3,
    "training.batch_size": 8,
    "memory.size": 20,
    "finetune.epochs": 1,
    "runtime.threads": 1,
}
_SEEDS = 2  # the runs repeat them, so that few have to be trained again for comparison
_SAMPLE_SECONDS = 0.02


def preset(number: int) -> birt_engine.Preset:
    return birt_engine.load_preset("digits", SETTINGS | {"seed": number % _SEEDS})


def submit(numbers: range, gpus: int, _: object) -> None:
    capacity = {f"cuda:{number}": 1 for number in range(gpus)}
    with mock.patch.object(api, "capacity_for", return_value=capacity):
        for number in numbers:
            api.enqueue(preset(number))


def trial(runs: int, kills: int, gpus: int, submitters: int) -> dict[str, Any]:
    workers = [Worker() for _ in range(submitters)]
    submitted = [
        worker.submit(partial(submit, range(index, runs, submitters), gpus))
        for index, worker in enumerate(workers)
    ]
    chance, counts = random.Random(0), Counter[str]()
    device_of: dict[int, str | None] = {}  # of every worker that there has been
    seen, dispatchers, kill_at = set(), set(), 0.0
    while not all(each.done() for each in submitted) or read_queue().entries:
        queue = read_queue()
        owners = {entry.path: entry.owner for entry in queue.entries if entry.owner}
        device_of |= {e.owner.pid: e.device for e in queue.entries if e.owner}
        seen |= {entry.path for entry in queue.entries}
        # The runs' own heartbeats say who trains, whatever the queue believes.
        training = {path: w.pid for path in seen if (w := live_writer(path)) and w.pid in device_of}
        for one, other in combinations(training, 2):
            is_shared = device_of[training[one]] == device_of[training[other]]
            counts["overlaps"] += bool(is_shared and live_writer(one) and live_writer(other))
        # The kills are spread over the first four fifths of the runs.
        share = (len(seen) - len(queue.entries) + 1) / (0.8 * runs)
        alive = [owner.pid for owner in owners.values() if owner.is_running()]
        if alive and counts["worker kills"] < kills * min(share, 1) and time.monotonic() >= kill_at:
            kill_at = time.monotonic() + chance.uniform(0.05, 0.6)
            with suppress(psutil.NoSuchProcess):
                psutil.Process(chance.choice(alive)).kill()
                counts["worker kills"] += 1
                if queue.dispatcher and counts["worker kills"] % 10 == 2:
                    dispatchers.add(queue.dispatcher.pid)
                    psutil.Process(queue.dispatcher.pid).kill()
        if not alive and not queue.has_dispatcher:  # all were killed, as by a reboot
            revive(queue)
        time.sleep(_SAMPLE_SECONDS)
    for worker, answer in zip(workers, submitted, strict=True):
        answer.result()
        worker.close(10)
    api.wait_for_queue()
    figures = {"worker kills": counts["worker kills"], "dispatcher kills": len(dispatchers)}
    return figures | {"devices used": len(set(device_of.values()))} | _outcome(counts["overlaps"])


def _outcome(overlaps: int) -> dict[str, int]:
    listing = scan_runs().runs
    endings = [
        [event.status for event in run.history().milestones if isinstance(event, StatusChanged)]
        for run, _ in listing
    ]
    unbroken = [birt_engine.train(preset(seed)).weights_sha256 for seed in range(_SEEDS)]
    assert all(unbroken), "a run for comparison did not finish"
    return {
        "runs": len(listing),
        "finished exactly once": sum(each.count("finished") == 1 for each in endings),
        "with an unbroken run's weights": sum(
            summary.weights_sha256 == unbroken[summary.preset.seed] for _, summary in listing
        ),
        "times that a device had two": overlaps,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"runs": 40, "kills": 100, "devices": 4, "submitters": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["BIRT_TUI_HOME"] = home
        for name, count in trial(asked.runs, asked.kills, asked.devices, asked.submitters).items():
            print(f"{count:5}  {name}")


if __name__ == "__main__":
    from benchmarks import queue_kills  # under this name, a worker can import `submit`

    queue_kills.main()
