"""Finding runs, telling their status, and keeping writers apart."""

import json
import os
import socket
import time

import psutil
import pytest

import birt_engine
from birt_engine import InputError, open_run
from birt_engine.runs import events as ev
from birt_engine.runs.folder import Run
from birt_engine.runs.heartbeat import HEARTBEAT_FILE, STALE_SECONDS, Writer, claim
from birt_engine.runs.lookup import scan_runs
from tests.runs.helpers import steps, written_run
from tests.support import AWKWARD_NAMES, tiny_preset

RUNNING = ev.StatusChanged(status="running")


def edit_record(run, **changes):
    path = run.path / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_runs_made_in_the_same_second_are_distinct_and_listed_newest_first():
    runs = [Run.create(tiny_preset()) for _ in range(5)]
    assert [summary.id for summary in birt_engine.list_runs()] == [run.id for run in runs[::-1]]
    assert len({run.path for run in runs}) == 5
    assert open_run("latest").id == runs[-1].id


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_a_name_never_picks_a_path(home, name):
    run = written_run(name=name)
    assert list(home.glob("*/*")) == [home / "runs" / run.id]
    assert open_run(run.id).summary().name == name


def test_a_run_is_found_by_id_prefix_or_folder_even_once_that_is_renamed(monkeypatch):
    run = written_run()
    assert open_run(run.id[:2]).path == open_run(run.path).path == run.path
    renamed = run.path.rename(run.path.with_name("all mine"))
    assert open_run(run.id).path == open_run("all mine").path == renamed
    monkeypatch.chdir(renamed)
    assert open_run(".").path == renamed


def test_an_ambiguous_prefix_lists_the_candidates():
    for name in ("ab1", "ab2"):
        run = written_run()
        run.path.rename(run.path.with_name(name))
    with pytest.raises(InputError, match="ab1, ab2"):
        open_run("ab")


@pytest.mark.parametrize("reference", ["", "..", "*", "nothing", "x" * 5000, "a\0b"], ids=len)
def test_an_unknown_run_is_refused(reference):
    written_run()
    with pytest.raises(InputError, match="runs list"):
        open_run(reference)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: (run.path / "run.json").write_text("{"), "Damaged"),
        (lambda run: (run.path / "run.json").unlink(), "Damaged"),
        (lambda run: edit_record(run, created="2020-01-01T00:00:00"), "Damaged"),
        (lambda run: edit_record(run, id="../x"), "Damaged"),
        (lambda run: run.events_path.write_text("nonsense\n"), "Damaged"),
        (lambda run: edit_record(run, format_version=99, preset="reshaped"), "upgrade"),
        (lambda run: edit_record(run, preset={"a_later_key": 1}), "upgrade"),
    ],
)
def test_one_unreadable_run_does_not_hide_the_others(damage, message):
    sound, damaged = written_run(), written_run()
    damage(damaged)
    listing = scan_runs()
    assert [run.id for run, _ in listing.runs] == [sound.id]
    (error,) = listing.unreadable
    assert message in str(error)
    assert damaged.id in str(error)


def test_a_damaged_summary_is_rebuilt_from_the_events():
    run = written_run(steps(0), ev.StatusChanged(status="stopped"))
    summary = run.summary()
    run.summary_path.write_text('{"status": "fini')
    assert run.summary() == summary


@pytest.mark.parametrize("heartbeat", ["beating", "lost"])
def test_a_live_run_is_neither_resumed_nor_deleted(heartbeat):
    run = written_run(RUNNING)
    with claim(run.path):
        assert run.summary().status == "running"
        if heartbeat == "lost":
            (run.path / HEARTBEAT_FILE).unlink()
        for act in (birt_engine.resume, Run.delete):
            with pytest.raises(InputError, match="is live"):
                act(open_run(run.id))
    assert open_run(run.id).summary().status == "interrupted"


@pytest.mark.parametrize(
    ("age", "status"),
    [(0, "running"), (2 * STALE_SECONDS, "interrupted"), (-86400, "interrupted")],
)
def test_a_run_on_another_host_lives_by_its_heartbeat(age, status):
    run = written_run(RUNNING)
    heartbeat = run.path / HEARTBEAT_FILE
    heartbeat.write_text(Writer(host="another-host", pid=1, started=0).model_dump_json())
    os.utime(heartbeat, (time.time() - age,) * 2)
    assert run.summary().status == run.history().status == status


def test_a_later_process_with_the_writers_id_does_not_keep_a_run_alive():
    run = written_run(RUNNING)
    heartbeat = run.path / HEARTBEAT_FILE
    with claim(run.path):
        writer = Writer.model_validate_json(heartbeat.read_text())
    heartbeat.write_text(writer.model_copy(update={"started": 0.0}).model_dump_json())
    assert run.summary().status == "interrupted"


@pytest.mark.posix
def test_a_suspended_writer_keeps_its_run_without_a_heartbeat():
    run = written_run(RUNNING)
    heartbeat, process = run.path / HEARTBEAT_FILE, psutil.Popen(["sleep", "60"])
    writer = Writer(host=socket.gethostname(), pid=process.pid, started=process.create_time())
    heartbeat.write_text(writer.model_dump_json())
    os.utime(heartbeat, (time.time() - 2 * STALE_SECONDS,) * 2)
    try:
        assert run.summary().status == "interrupted"  # as is a copy of a live run's folder
        process.suspend()
        os.waitpid(process.pid, os.WUNTRACED)
        assert run.summary().status == "running"
    finally:
        process.kill()
        process.wait()
    assert run.summary().status == "interrupted"


def test_deleting_a_linked_run_removes_the_folder_and_the_link(tmp_path):
    run = written_run()
    run.path.symlink_to(run.path.rename(tmp_path / "on another disk"))
    open_run(run.id).delete()
    assert scan_runs() == ([], [])
    assert not (tmp_path / "on another disk").exists()
    assert not run.path.is_symlink()
