import csv
import json

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from birt_engine.reports import tensorboard_events
from tests.reports.recorded import recorded_run
from tests.support import call


def read_csv(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def test_tensorboard_reads_the_export_once_however_often_it_is_made(tmp_path):
    run = recorded_run(60)
    assert [call("runs", "export", run.id, "--out", tmp_path / "out").status for _ in range(2)] == [
        0,
        0,
    ]
    events = EventAccumulator(str(tmp_path / "out" / "tensorboard")).Reload()

    def points(tag):
        return [(event.step, event.value) for event in events.Scalars(tag)]

    assert points("training/loss_total") == list(enumerate([3, 2, 1, 3, 2, 1], 1))
    assert points("working_finetuned/last_accuracy") == [(3, 100), (6, 60)]


def test_csv_and_json_hold_the_history(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = recorded_run(60, {"name": "../x"}, tasks=(("=1+1", "猫"), ("a,b", "d")))
    assert call("runs", "export", "latest", "--format=csv", "--format=json").status == 0
    out = tmp_path / f"{run.id}-export"
    steps = read_csv(out / "steps.csv")
    assert [step["epoch"] for step in steps] == list("112112")
    assert [step["fired_label"] for step in steps] == ["", "", "", "0", "1", "0"]
    assert [row["class"] for row in read_csv(out / "buffer.csv")] == ["'=1+1", "猫", "a,b", "d"]
    assert float(read_csv(out / "metrics.csv")[-1]["forgetting"]) == pytest.approx(40)
    history = json.loads((out / "history.json").read_text())
    assert history["summary"]["last_accuracy"] == history["matrix"][-1]["accuracy"] == 60


def test_without_tensorboard_only_asking_for_it_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(tensorboard_events, "has_tensorboard", lambda: False)
    export = ["runs", "export", recorded_run().id, "--out", tmp_path / "out"]
    assert call(*export, "--format=tensorboard").status == 2
    assert not (tmp_path / "out").exists()
    assert call(*export).status == 0


def test_a_folder_that_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "file").touch()
    outcome = call("runs", "export", recorded_run().id, "--out", tmp_path / "file")
    assert outcome.status == 2
    assert "Cannot write" in outcome.stderr
