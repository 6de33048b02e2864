"""The app with 1,000 runs in its history and 200 in the queue: `python -m benchmarks.queue_load`.

One run trains in the app meanwhile. The cost of watching is the CPU time of the app's other threads
and of the dispatcher, as a share of the training thread's. It is the most that training can lose.
"""

import shutil
import statistics
import time

import psutil

from benchmarks.app import DOWN, F4, UP, empty_home
from benchmarks.made_up import write_run
from benchmarks.terminal import Terminal
from birt_engine.studies.queue import api
from birt_engine.studies.queue.state import read_queue

F7 = "\x1b[18~"
_SETTLING_SECONDS, _WATCHED_SECONDS = 4, 12


def watching_cost(app: psutil.Process, dispatcher: psutil.Process) -> float:
    def cpu_seconds() -> dict[int, float]:
        threads = [*app.threads(), *dispatcher.threads()]
        return {thread.id: thread.user_time + thread.system_time for thread in threads}

    time.sleep(_SETTLING_SECONDS)
    before = cpu_seconds()
    time.sleep(_WATCHED_SECONDS)
    *others, training = sorted(now - before.get(id_, 0) for id_, now in cpu_seconds().items())
    # On a busy machine training gets less than its core, while the timers tick as often.
    return sum(others) / max(training, _WATCHED_SECONDS - sum(others))


def key_times(terminal: Terminal, keys: list[tuple[str, str]]) -> str:
    times = []
    for key, answer in keys * 5:
        time.sleep(0.3)
        times.append(1000 * terminal.press(key, answer))
    return f"a key takes a median {statistics.median(times):.0f} ms, at most {max(times):.0f} ms"


def main() -> None:
    original = write_run(steps=125, tasks=5).path
    for number in range(999):
        shutil.copytree(original, original.with_name(f"copy{number}"))
    with Terminal("run", "digits", "--set=training.epochs=5000", size=(160, 45)) as terminal:
        terminal.wait_for("img/s")
        try:
            api.enqueue_sweep("digits", seeds=range(200))
            queue = read_queue()
            assert queue.dispatcher
            processes = psutil.Process(terminal.process.pid), psutil.Process(queue.dispatcher.pid)
            print(f"Watching the run costs {watching_cost(*processes):.1%}")
            terminal.press(F7, "200 queued")
            print(f"Watching the queue costs {watching_cost(*processes):.1%}")
            print("In the queue,", key_times(terminal, [(DOWN, "▌"), (DOWN, "▌"), (UP, "▌")]))
            print("To move a run,", key_times(terminal, [("+", "▌"), ("-", "▌")]))
            terminal.press(F4, "1,201 runs")
            print(f"Watching the history costs {watching_cost(*processes):.1%}")
            print("In the history,", key_times(terminal, [(DOWN, "▌"), (UP, "▌")]))
        finally:
            api.stop_runs(*(entry.path for entry in read_queue().entries))
    api.wait_for_queue()


if __name__ == "__main__":
    with empty_home():
        main()
