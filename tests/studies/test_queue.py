"""The queue, with real processes."""

import json
import os
import signal
import sys
import threading
import time
from contextlib import closing

import pytest

import birt_engine
from benchmarks import queue_kills
from birt_engine import Control, list_runs
from birt_engine.common.nvidia import Gpu
from birt_engine.runs import events as ev
from birt_engine.runs.folder import Run
from birt_engine.runs.heartbeat import Writer, claim
from birt_engine.runs.recorder import Recorder
from birt_engine.studies.queue import api, devices, dispatcher, state
from birt_engine.studies.queue.state import editing_queue, queue_file, read_queue
from birt_engine.studies.queue.turns import in_foreground, train_taken
from birt_engine.studies.queue.watching import list_queue
from birt_engine.studies.reports import forecast
from birt_tui.console import sweep_progress
from tests.photos import photo_preset
from tests.support import TINY, call, tiny_arguments, tiny_preset

ENDLESS = {"training.epochs": 100_000}


def until(condition):
    deadline = time.monotonic() + 240
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return outcome


def statuses():
    """Oldest first."""
    return [summary.status for summary in reversed(list_runs())]


def listed(*keys):
    return [tuple(row[key] for key in keys) for row in json.loads(call("queue", "--json").stdout)]


@pytest.fixture
def no_dispatcher(monkeypatch):
    """This process passes for the dispatcher, so nothing starts."""
    monkeypatch.setattr(state, "_start_dispatcher", lambda _: Writer.of(os.getpid()))
    yield
    queue_file().unlink(missing_ok=True)


@pytest.fixture
def four_gpus(monkeypatch, no_dispatcher):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "_torch_has_cuda", lambda: True)
    monkeypatch.setattr(devices, "list_gpus", lambda: [Gpu("A", "580", 1, 2)] * 4)


def queued(name, device="auto", jobs=None):
    api.enqueue(tiny_preset({"name": name, "runtime.device": device}), jobs=jobs)


def start_all():
    with editing_queue() as queue:
        while turn := queue.next_turn():
            turn[0].take(turn[1], os.getpid())
    return {run.name: run.device for run in list_queue()}


@pytest.mark.posix
@pytest.mark.usefixtures("forked_children")
def test_every_run_finishes_once_however_its_processes_are_killed():
    outcome = queue_kills.trial(runs=5, kills=4, gpus=2, submitters=2)
    assert outcome["worker kills"] >= 2
    assert outcome["dispatcher kills"] == 1
    assert outcome["runs"] == outcome["finished exactly once"] == 5
    assert outcome["with an unbroken run's weights"] == 5
    assert (outcome["devices used"], outcome["times that a device had two"]) == (2, 0)
    assert not queue_file().exists()


@pytest.mark.posix
@pytest.mark.usefixtures("forked_children")
def test_a_detached_sweep_goes_on_after_a_reboot_and_gives_an_unbroken_ones_table():
    arguments = ["sweep", *tiny_arguments({"training.epochs": 6}), "--seeds=0,1"]
    detached = json.loads(call(*arguments, "--detach", "--json").stdout)
    until(lambda: any(birt_engine.open_run(detached[0]["id"]).checkpoints_path.glob("*.pt")))
    with editing_queue() as queue:
        processes = [queue.dispatcher, *(entry.owner for entry in queue.entries if entry.owner)]
        for process in reversed(processes):
            os.kill(process.pid, signal.SIGKILL)
    until(lambda: not any(process.is_running() for process in processes))
    assert "queued" in statuses()

    assert call("queue", "wait").status == 0
    assert (statuses(), call("queue").stdout) == (["finished"] * 2, "The queue is empty.\n")
    table = call(*arguments).stdout
    resumed = list_runs()
    unbroken = [birt_engine.train(summary.preset) for summary in resumed]
    assert [s.weights_sha256 for s in resumed] == [s.weights_sha256 for s in unbroken]
    assert table == call("report", *(summary.id for summary in reversed(unbroken))).stdout


@pytest.mark.posix
@pytest.mark.usefixtures("forked_children")
def test_a_sweep_goes_on_after_a_failed_run_and_a_hang_up_but_stops_on_a_signal(tmp_path):
    for name in "ABC":
        (tmp_path / "broken" / name).mkdir(parents=True)
        for index in range(5):
            (tmp_path / "broken" / name / f"{index}.png").write_bytes(b"not an image")
    file = tmp_path / "s.toml"
    bad = 'bad.data = { dataset = "folder", path = "broken" }'
    file.write_text(f"[variants]\n{bad}\nlong = {{}}\nwaiting.memory.size = 30")

    def sweep_until(number):
        def send():
            until(lambda: signal.getsignal(number) is not before)
            until(lambda: any(s.progress for s in list_runs()) and statuses()[0] == "failed")
            os.kill(os.getpid(), number)

        before = signal.getsignal(number)
        threading.Thread(target=send, daemon=True).start()
        outcome = call("sweep", *tiny_arguments(ENDLESS), "--file", file, "--json")
        assert outcome.status == 128 + number
        return json.loads(outcome.stdout)

    failed, long, _ = sweep_until(signal.SIGHUP)
    assert statuses() == ["failed", "running", "queued"]
    assert "0.png" in failed["cause"]
    file.write_text(file.read_text().replace(bad, ""))
    sweep_until(signal.SIGTERM)
    assert statuses() == ["failed", "stopped", "stopped"]
    assert any(birt_engine.open_run(long["id"]).checkpoints_path.glob("*.pt"))


@pytest.mark.usefixtures("forked_children")
def test_any_process_can_pause_reorder_and_stop_queued_runs():
    for name in "ABC":
        outcome = call("run", *tiny_arguments(ENDLESS | {"name": name}), "--detach", "--json")
        assert json.loads(outcome.stdout)["name"] == name
    until(lambda: list_queue()[0].device)
    assert call("runs", "pause", "A", "B").stdout.count("paused") == 2
    assert call("queue", "move", "C").status == 0
    assert listed("name", "status", "device") == [
        ("A", "paused", "cpu"),
        ("C", "queued", None),
        ("B", "paused", None),
    ]
    assert "Only a run that waits" in call("queue", "move", "A").stderr
    assert call("resume", "A", "--detach").status == 0
    until(lambda: list_runs()[-1].progress and statuses()[0] == "running")
    assert all(seconds > 0 for (seconds,) in listed("seconds_left"))
    assert call("runs", "stop", "--all").stdout.count("stopped") == 3
    assert listed("id") == []
    assert any(birt_engine.open_run("A").checkpoints_path.glob("*.pt"))


def test_a_run_outside_the_queue_obeys_too():
    run = Run.create(tiny_preset(ENDLESS))
    training = threading.Thread(target=birt_engine.resume, args=[run], daemon=True)
    training.start()
    until(lambda: run.is_live)
    assert [summary.status for summary in api.pause_runs(run)] == ["paused"]
    assert [summary.status for summary in api.continue_runs(run)] == ["running"]
    assert [summary.status for summary in api.stop_runs(run.id)] == ["stopped"]
    training.join()


@pytest.mark.usefixtures("forked_children")
def test_runs_that_the_time_limit_leaves_out_are_not_left_queued():
    outcome = call("sweep", *tiny_arguments(), "--seeds=0,1", "--max-time=1")
    assert (outcome.status, statuses()) == (0, ["stopped", "stopped"])
    call("resume", list_runs()[0].sweep, "--max-time=1", "--detach")
    api.wait_for_queue()
    assert {summary.cause for summary in list_runs()} == {"Stopped before its time limit."}


@pytest.mark.posix
@pytest.mark.parametrize(
    ("script", "cause"),
    [("echo no driver >&2; exit 1", "ended with status 1. no driver"), ("kill -9 $$", "of RAM")],
)
def test_a_run_that_kills_its_workers_fails(tmp_path, monkeypatch, no_dispatcher, script, cause):
    (python := tmp_path / "python").write_text(f"#!/bin/sh\n{script}\n")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setattr(dispatcher, "_oom_kills", time.monotonic)
    summaries = api.enqueue_sweep("digits", TINY, seeds=[0, 1, 2])
    birt_engine.open_run(summaries[1].id).delete()
    dispatcher.Dispatcher().serve(Control())
    assert statuses() == ["failed"] * 2
    assert all(cause in summary.cause for summary in list_runs())


@pytest.mark.usefixtures("four_gpus")
def test_each_gpu_gets_one_run_and_none_overtakes_another_for_a_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    for name, device in {"A": "cuda:1", "B": "cuda:1", "C": "auto", "D": "auto"}.items():
        queued(name, device)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    queued("E")
    queued("F", "cpu")
    places = {"A": "cuda:1", "B": None, "C": "cuda:3", "D": None, "E": "cuda:0", "F": "cpu"}
    assert start_all() == places
    api.move_runs("B", at_once=True)
    assert start_all() == places | {"B": "cuda:1"}
    assert devices.gpu_variables("cuda:3") == {"CUDA_VISIBLE_DEVICES": "3"}
    assert [devices.as_torch_sees(name, "auto") for name in ("cuda:0", "cuda:3")] == [
        "auto",
        "cuda:3",
    ]


@pytest.mark.usefixtures("four_gpus")
def test_jobs_share_the_gpus_and_the_threads(monkeypatch):
    monkeypatch.setattr(devices, "available_threads", lambda: 12)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0")
    for name in "ABCD":
        queued(name, jobs=3)
    assert start_all() == {"A": "cuda:2", "B": "cuda:0", "C": "cuda:2", "D": None}
    (environment,) = read_queue().environments.values()
    assert environment.variables["OMP_NUM_THREADS"] == "4"


@pytest.mark.usefixtures("no_dispatcher")
def test_a_foreground_run_is_listed_and_keeps_its_device():
    run = Run.create(tiny_preset({"name": "first"}))
    with in_foreground(run):
        queued("second", "cpu")
        assert start_all() == {"first": "cpu", "second": None}
    assert start_all() == {"second": "cpu"}


@pytest.mark.usefixtures("no_dispatcher")
def test_the_time_left_follows_the_seeds_that_have_finished():
    api.enqueue_sweep("digits", TINY, seeds=range(3), jobs=2)
    with editing_queue() as queue:
        queue.measured = dict.fromkeys(queue.forecast, 100.0)
    assert listed("seconds_left", "ends_in") == [(100, 100), (100, 100), (100, 200)]
    assert "3 runs, about 3:20 left" in call("queue").stdout
    start_all()
    api.steer([row.run for row in list_queue()[:2]], "pause")
    api.enqueue_sweep("digits", TINY, seeds=range(3), jobs=2)
    assert listed("status", "ends_in") == [("pausing", None), ("pausing", None), ("queued", None)]


@pytest.fixture
def waiting_to_encode(no_dispatcher, tmp_path, monkeypatch):
    """Three runs, of which the first two share their encoded images. Each would train for 100 s."""
    monkeypatch.setattr(forecast, "forecast_time", lambda *_: forecast.Forecast(5, 3600, 100, 0))
    changes = [{}, {"method": "er"}, {"data.interpolation": "bicubic"}]
    api.enqueue(*(photo_preset(tmp_path, change) for change in changes))
    return [row.run for row in list_queue()]


@pytest.mark.usefixtures("waiting_to_encode")
def test_runs_that_share_encoded_images_wait_for_them_once():
    assert listed("seconds_left", "ends_in") == [(3700, 3700), (100, 3800), (3700, 7500)]
    with editing_queue() as queue:
        queue.measured[queue.entries[1].experiment] = 200.0  # so all train half as fast
    assert listed("seconds_left") == [(3800,), (200,), (3800,)]


@pytest.mark.parametrize(
    ("change", "seconds"),
    [
        (lambda run: api.move_runs(run, to=3), [3700, 3700, 100]),
        (api.pause_runs, [3700, 3700, 3700]),
        (api.stop_runs, [3700, 3700]),
        (lambda run: api.enqueue(run.preset), [3700, 100, 3700, 100]),
    ],
)
def test_the_encoding_falls_to_whichever_run_comes_first(waiting_to_encode, change, seconds):
    change(waiting_to_encode[0])
    assert [row.seconds_left for row in list_queue()] == seconds


def test_no_run_waits_for_images_that_an_earlier_one_encoded(waiting_to_encode):
    start_all()
    train_taken(waiting_to_encode[0], Control())
    assert [entry.encoding_seconds for entry in read_queue().entries] == [0, 3600]


def test_a_run_that_encodes_shows_how_long_that_takes(waiting_to_encode, monkeypatch, capsys):
    monkeypatch.setattr(sweep_progress, "_TALLY_SECONDS", 0)
    start_all()
    with claim(waiting_to_encode[0].path), closing(Recorder(waiting_to_encode[0])) as recorder:
        for now, done in [(0, 0), (60, 25)]:
            recorder.emit(ev.Loading(time=now, activity="Encoding images", done=done, total=100))
        assert listed("seconds_left")[0] == (280,)
        sweep_progress.SweepProgress(waiting_to_encode).poll()
    assert "2 queued, 1 running: Encoding images, 3:00 left" in capsys.readouterr().err


@pytest.mark.usefixtures("no_dispatcher")
def test_a_run_takes_its_own_shells_variables_and_no_secret_is_stored(monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "hunter2")
    monkeypatch.setenv("WANDB_PROJECT", "mine")
    queued("A")
    assert "hunter2" not in queue_file().read_text()
    monkeypatch.setenv("WANDB_MODE", "online")  # in the shell that starts the dispatcher
    (environment,) = read_queue().environments.values()
    variables = environment.worker_variables()
    wanted = {"WANDB_API_KEY": "hunter2", "WANDB_PROJECT": "mine", "WANDB_MODE": None}
    assert {name: variables.get(name) for name in wanted} == wanted


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["run", "digits", "--detach", "--set=runtime.device=cuda:99"], "No cuda"),
        (["sweep", "digits", "--set=runtime.device=cuda:99"], "No cuda"),
        (["run", "digits", "--jobs=2"], "needs --detach"),
        (["runs", "stop"], "--all"),
        (["runs", "stop", "nothing"], "No run nothing"),
    ],
)
def test_bad_input_queues_nothing(home, arguments, expected):
    outcome = call(*arguments)
    assert (outcome.status, home.exists()) == (2, False)
    assert expected in outcome.stderr


def test_a_damaged_queue_says_so_and_holds_up_no_foreground_run():
    queue_file().parent.mkdir(parents=True)
    queue_file().write_text("{")
    assert "Remove the file" in call("queue").stderr
    assert call("run", *tiny_arguments({"method": "naive"}), "--headless").status == 0
    queue_file().unlink()
