"""Each tracker's own reader reads back what was logged. All of them write local files."""

import json
import os
import struct
import sys
import threading
from collections import defaultdict

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import birt_engine
from birt_engine.runs import events as ev
from birt_engine.runs.folder import Run
from birt_engine.runs.trackers import processes
from birt_engine.runs.trackers.follower import Follower
from birt_engine.studies.reports.export import export_files
from birt_engine.training.plan import plan_run
from tests.forking import hang, lose_the_server
from tests.runs.helpers import outcome, uninterrupted
from tests.studies.recorded import recorded_run
from tests.support import tiny_preset

CURVES = {
    "training/loss_total": list(enumerate([3, 2, 1, 3, 2, 1], 1)),
    "working_finetuned/last_accuracy": [(3, 100), (6, 60)],
    "metrics/___a_b": [(6, 0.5)],
}


@pytest.fixture(autouse=True)
def local_and_quiet(monkeypatch, tmp_path):
    """Whatever the developer's own shell says."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("MLFLOW_", "WANDB_"))}
    for name in os.environ.keys() - kept.keys():
        monkeypatch.delenv(name)
    for name, value in {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_MODE": "offline",
        **{f"WANDB_{kind}_DIR": str(tmp_path / kind) for kind in ("CACHE", "CONFIG", "DATA")},
    }.items():
        monkeypatch.setenv(name, value)


def follow(run, name):
    ended = threading.Event()
    ended.set()
    Follower(run, name).follow(ended)


def logged_in_two_parts(name):
    """The tracker first sees the run as if it were killed in task 2, and then whole."""
    run = recorded_run(60, events=[ev.Measured(task=1, values={"../a b": 0.5})])
    whole = run.events_path.read_bytes()
    run.events_path.write_bytes(b"".join(whole.splitlines(keepends=True)[:7]))
    run.summary_path.unlink()
    follow(run, name)
    run.events_path.write_bytes(whole)
    follow(run, name)
    follow(run, name)
    return run


def tensorboard_curves(folder):
    events = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
    tags = events.Tags()["scalars"]
    return {tag: [(event.step, event.value) for event in events.Scalars(tag)] for tag in tags}


def test_tensorboard_gets_each_point_once(home):
    run = logged_in_two_parts("tensorboard")
    curves = tensorboard_curves(home / "trackers/tensorboard/study" / f"{run.id}-digits")
    assert {tag: curves[tag] for tag in CURVES} == CURVES


def test_mlflows_client_reads_back_one_run(home):
    run = logged_in_two_parts("mlflow")
    from mlflow import MlflowClient
    from mlflow.telemetry import get_telemetry_client

    assert get_telemetry_client() is None
    client = MlflowClient((home / "trackers/mlflow/mlruns").as_uri())
    (tracked,) = client.search_runs([client.get_experiment_by_name("birt-tui").experiment_id])
    assert (tracked.info.status, tracked.data.tags["birt.run"]) == ("FINISHED", run.id)
    assert (tracked.data.params["memory.size"], tracked.data.metrics["last_accuracy"]) == ("20", 60)
    for tag, points in CURVES.items():
        history = client.get_metric_history(tracked.info.run_id, tag)
        assert [(metric.step, metric.value) for metric in history] == points


def wandb_records(path):
    """After a header, a log of records in LevelDB's format. These all lie in its first block."""
    from wandb.proto.wandb_internal_pb2 import Record

    contents, start = path.read_bytes(), 7
    while start < len(contents):
        _checksum, length, _kind = struct.unpack_from("<IHB", contents, start)
        yield Record.FromString(contents[start + 7 : (start := start + 7 + length)])


def test_wandbs_offline_run_holds_the_curves(home):
    run = logged_in_two_parts("wandb")
    sys.modules["wandb"].teardown()
    files = sorted(home.glob("trackers/wandb/wandb/offline-run-*/*.wandb"))
    records = [record for file in files for record in wandb_records(file)]
    assert {record.run.run_id for record in records if record.HasField("run")} == {run.id}
    assert not any(record.HasField("stats") for record in records)
    curves, rows = defaultdict(list), []
    for record in records:
        if row := {i.key or i.nested_key[0]: json.loads(i.value_json) for i in record.history.item}:
            rows.append(row["_step"])
            for tag, value in row.items():
                curves[tag].append((row["step"], value))
    assert {tag: curves[tag] for tag in CURVES} == CURVES
    assert rows == list(range(len(rows)))


def test_a_live_run_that_goes_back_to_a_checkpoint_gives_the_exports_curves(
    home, tmp_path, monkeypatch
):
    monkeypatch.setattr(processes, "PATIENCE_SECONDS", 240)
    run = Run.create(tiny_preset({"runtime.trackers": "TensorBoard"}))

    def fail_in_task_2(event):
        if isinstance(event, ev.MemoryUpdated) and event.task == 1:
            raise RuntimeError

    assert birt_engine.resume(run, on_event=fail_in_task_2).status == "failed"
    folder = home / "trackers/tensorboard" / f"{run.id}-digits"
    assert len(tensorboard_curves(folder)["training/loss_total"]) == 18
    birt_engine.resume(run)
    assert outcome(run) == uninterrupted(tiny_preset())
    (exported,) = export_files(run, ["tensorboard"]).values()
    (tmp_path / "events.out.tfevents.birt").write_bytes(exported)
    assert tensorboard_curves(folder) == tensorboard_curves(tmp_path)


@pytest.mark.parametrize(
    ("follow", "patience", "expected"),
    [
        (lose_the_server, 240, "the server is down"),
        (hang, 0, "had not finished"),
    ],
)
def test_a_tracker_that_fails_or_hangs_is_a_warning(monkeypatch, follow, patience, expected):
    monkeypatch.setattr(processes, "_follow", follow)
    monkeypatch.setattr(processes, "PATIENCE_SECONDS", patience)
    events, preset = [], tiny_preset({"runtime.trackers": ["mlflow"], "method": "naive"})
    summary = birt_engine.train(preset, on_event=events.append)
    assert summary.status == birt_engine.list_runs()[0].status == "finished"
    assert expected in events[-1].text
    assert summary.warnings == uninterrupted(tiny_preset({"method": "naive"}))["warnings"]


def test_the_plan_warns_of_a_tracker_that_is_not_installed(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    (doubt,) = plan_run(tiny_preset({"runtime.trackers": ["tensorboard", "wandb"]})).doubts
    assert "the extra wandb" in doubt
