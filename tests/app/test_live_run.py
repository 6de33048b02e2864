"""Training in the app, with the real engine."""

import itertools
import os
import threading
import time
import warnings

import pytest

import birt_engine
from birt_engine.runs.folder import Run
from birt_engine.runs.heartbeat import live_writer
from birt_engine.studies.queue import api, turns
from birt_engine.training.loop.fit import Fit
from birt_tui.app.widgets.chart import Chart
from tests.app.driving import ENDLESS, save_preset, statuses, trained_run, using
from tests.photos import photo_preset
from tests.support import tiny_preset


async def test_a_run_fills_every_panel_and_trains_as_it_does_headless():
    save_preset()
    async with using() as user:
        await user.open_preset("tiny")
        await user.press("ctrl+r", "finished", "Loss per task", "Memory contents", "Noise firing")
        (summary,) = birt_engine.list_runs()
        label = summary.noise["label"]
        await user.sees(f"{label.fired}/{label.chances}", f"{summary.last_accuracy:.2f}", "20/20")
        await user.press("enter", "total · linear", "═ fine-tuning")
        chart = user.app.screen.panel.query_one(Chart)
        await user.until(lambda: (len(chart.figure.series), len(chart.figure.marked)) == (6, 3))
        await user.press("right right t l", "Loss in task 2  4, 5, 6", "terms · log", "━ replay")
        await user.press("3 end", "9 · in the memory", "▄")
        await user.press("4", "Configured", "T3")
        await user.press("left", "Task 3", "At which steps")
        await user.press("5", "▌working, fine-tuned", "Where errors go", "lost")
        await user.press("f", "▌working, before tuning")
        await user.press("m", "▌semantic  ")
        assert "semantic, " not in user.screen_text
        await user.press("6", "Finished.")
        await user.press("escape", "Noise firing")
        await user.pilot.click("#memory-card")
        await user.sees("Task, class, count")
    assert summary.weights_sha256 == trained_run().summary().weights_sha256


@pytest.mark.usefixtures("forked_children")
async def test_runs_are_paused_queued_moved_and_stopped(monkeypatch):
    # Each key waits until the process is idle, and it never is while a run trains.
    monkeypatch.setattr("textual._wait.process_time", time.thread_time)
    save_preset("next", ENDLESS)
    async with using(start=tiny_preset(ENDLESS)) as user:
        await user.sees("training task 1/3", "img/s", "left", "cpu")
        assert live_writer(user.app.shown_run.path).pid == os.getpid()
        await user.press("p", "paused", "Continue")
        assert statuses() == ["paused"]
        history = user.app.screen.view.history
        images = history.images_done
        await user.press("p", "running")
        await user.until(lambda: history.images_done > images)
        await user.press("p f2", "Presets ─")
        await user.open_preset("next")
        await user.press("ctrl+r", "with 1 ahead")
        api.enqueue(tiny_preset(ENDLESS | {"name": "shell"}))
        await user.press(
            "f7", "1 paused, 2 queued · a paused run keeps its device", "shell", "-core CPU"
        )
        await user.press("end minus")
        await user.until(lambda: user.app.screen.list.cursor == 1)
        await user.press("home s", "Stop digits?")
        await user.press("y", "1 running, 1 queued")
        await user.until(lambda: statuses() == ["stopped", "queued", "running"])
        await user.press(
            "f5", "● running      shell", "○ queued       next", "■ stopped      digits"
        )
        await user.press("q", "next can go on without the app")
        await user.pilot.press("s")
    assert statuses() == ["stopped", "stopped", "running"]  # the shell's run is not the app's
    first = birt_engine.open_run(birt_engine.list_runs()[-1].id)
    assert any(first.checkpoints_path.iterdir())


@pytest.mark.usefixtures("forked_children")
async def test_quitting_hands_the_run_to_a_worker_with_the_same_result(monkeypatch):
    step, steps, may_go_on = Fit.step, itertools.count(), threading.Event()

    def stall_midway(fit):
        if next(steps) == 20:
            may_go_on.wait()
        return step(fit)

    with monkeypatch.context() as patch:
        patch.setattr(Fit, "step", stall_midway)
        async with using(start=tiny_preset()) as user:
            try:
                await user.sees("task 2/3")
                await user.press("q", "Leave running")
                await user.press("enter", "Saving the run")
            finally:
                may_go_on.set()
    api.wait_for_queue()
    run = birt_engine.open_run("latest")
    assert len(run.history().starts) == 2
    assert run.summary().weights_sha256 == trained_run().summary().weights_sha256


async def test_a_failure_shows_its_cause_and_the_run_resumes(monkeypatch):
    def fail(_):
        warnings.warn("mind [/ this", stacklevel=1)
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Fit, "step", fail)
        async with using(start=tiny_preset()) as user:
            await user.sees("failed", "No space left on device", "r Resume")
            await user.press("6", "Log !", "Failed.")
            patch.undo()
            await user.press("r", "finished", "Finished.")


async def test_a_refused_run_shows_why_and_the_queue_goes_on(tmp_path):
    missing = tiny_preset({"data.dataset": "folder", "data.path": "/no/such" * 40 + "/gone"})
    async with using(start=missing) as user:
        await user.sees("failed", "has the rest. Press r to resume")
        assert "gone" in user.app.screen.view.cause
        user.app.submit(Run.create(tiny_preset({"method": "naive"})))
        await user.sees("finished", "stores no rows", "has no noise")
    assert statuses() == ["failed", "finished"]


async def test_a_download_shows_progress_and_a_stop_does_not_wait_for_it(tmp_path, monkeypatch):
    is_answered = threading.Event()

    def stall(name, transfer):
        transfer.done, transfer.total = 40, 100
        is_answered.wait()

    monkeypatch.setattr("birt_engine.backbones.hub._download", stall)
    try:
        async with using(start=photo_preset(tmp_path, {"model.pretrained": "we/slow"})) as user:
            await user.sees("Downloading we/slow", "40%")
            await user.press("s y", "■ stopped")
    finally:
        is_answered.set()


async def test_stopped_shows_only_once_the_thread_has_ended(monkeypatch):
    may_end, has_stopped = threading.Event(), threading.Event()

    def linger(*arguments, resume=birt_engine.resume, **options):
        summary = resume(*arguments, **options)
        has_stopped.set()
        may_end.wait()
        return summary

    monkeypatch.setattr(turns, "resume", linger)
    async with using(start=tiny_preset(ENDLESS)) as user:
        try:
            user.app.queue.stop([await user.until(lambda: user.app.queue.training)])
            await user.until(has_stopped.is_set)
            await user.until(lambda: (v := user.app.screen.view) and v.history.status == "stopped")
            await user.sees("stopping")
        finally:
            may_end.set()
        await user.sees("■ stopped")
