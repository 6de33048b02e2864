import csv
import io
import json
import random

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.summary.writer.record_writer import RecordWriter

from birt_engine.runs.trackers.tensorboard import _framed
from birt_engine.studies.reports.export import export_files
from tests.runs.helpers import steps, written_run
from tests.studies.recorded import recorded_run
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


def test_events_are_framed_as_tensorboards_own_writer_frames_them():
    rng, expected = random.Random(0), io.BytesIO()
    events = [rng.randbytes(rng.choice([1, 150, 150, rng.randint(1, 300)])) for _ in range(200)]
    for event in events:
        RecordWriter(expected).write(event)
    assert _framed(events) == expected.getvalue()


def test_the_steps_of_several_events_and_phases_keep_their_places():
    tuning = {"phase": "fine-tuning", "losses": {"total": [7.0], "a b": [7.0]}, "fired": {}}
    run = written_run(steps(98, 2), steps(100, 3), steps(0).model_copy(update=tuning))
    files = export_files(run, ["csv", "json"])
    expected = [(1, 1, 1), (2, 1, 0), (3, 2, 1), (4, 2, 0), (5, 2, 0), (6, 1, None)]
    records = json.loads(files["history.json"])["steps"]
    assert [(r["step"], r["epoch"], r.get("fired_label")) for r in records] == expected
    rows = csv.DictReader(files["steps.csv"].decode().splitlines())
    assert [{k: v for k, v in row.items() if v} for row in rows] == [
        {key: str(value) for key, value in record.items()} for record in records
    ]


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
    monkeypatch.setattr("birt_engine.studies.reports.export.is_installed", lambda _: False)
    export = ["runs", "export", recorded_run().id, "--out", tmp_path / "out"]
    assert call(*export, "--format=tensorboard").status == 2
    assert not (tmp_path / "out").exists()
    assert call(*export).status == 0


def test_a_folder_that_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "file").touch()
    outcome = call("runs", "export", recorded_run().id, "--out", tmp_path / "file")
    assert outcome.status == 2
    assert "Cannot write" in outcome.stderr
