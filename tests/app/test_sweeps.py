"""Making a sweep in the editor, and studying it on its screen."""

import json
from statistics import fmean, stdev

import pytest

import birt_engine
from birt_engine.runs import events as ev
from birt_engine.runs.folder import Run
from birt_engine.runs.recorder import Recorder
from birt_engine.studies.sweeps import shipped_sweeps
from tests.app.driving import ENDLESS, save_preset, statuses, using
from tests.studies.recorded import recorded_run
from tests.support import AWKWARD_NAMES, call, tiny_arguments, tiny_preset


def series(user, name):
    return user.app.screen.query_one(f"#{name}-bands").figure.series


def record_grid(overrides=None):
    for method, gain in (("er", 0), ("derpp", 6)):
        for size in (20, 40):
            for seed in range(3):
                settings = {"method": method, "memory.size": size, "seed": seed}
                recorded_run(size + 10 * seed + gain * (1 + seed), settings | (overrides or {}))


@pytest.mark.usefixtures("forked_children")
async def test_a_sweep_is_counted_trained_tabulated_and_exported(tmp_path):
    save_preset()
    async with using() as user:
        await user.open_preset("tiny")
        await user.press("ctrl+g e", "not 'e'")
        await user.press("r down down down 0 , 1", "4 runs: 2 experiments × 2 seeds", "about")
        await user.press("down down", *(f" {name} " for name in shipped_sweeps()))
        await user.press("enter", "4/4 finished")
        last = [s.last_accuracy for s in birt_engine.list_runs() if s.preset.method == "er"]
        await user.sees("━━ ER ", f"{fmean(last):.2f} ± {stdev(last):.2f}")
        await user.press("x", "Export the report")
        await user.enter_path(tmp_path / "report")
        await user.sees("Wrote to")
        page = (tmp_path / "report" / "report.html").read_text()
        assert "--against method=birt --out report" in page
    listing = call("sweep", "tiny", "--grid=method=birt,er", "--seeds=0,1", "--dry-run", "--json")
    assert [run["status"] for run in json.loads(listing.stdout)] == ["finished"] * 4


async def test_each_variant_has_a_mean_a_band_a_difference_and_a_place_in_the_heat_map():
    record_grid()
    async with using(keys="f4") as user:
        await user.sees("▼ study")
        labels = [f"━━ {m}, memory.size={size}" for m in ("ER", "DER++") for size in (20, 40)]
        await user.press("c", *labels, "30.00 ± 10.00", "★62.00 ± 16.00", "2.5 kB")
        er, *others = await user.until(lambda: series(user, "accuracy"))
        assert len(others) == 3
        assert (er.ys, er.lows, er.highs) == (
            [100, 30],
            [100, pytest.approx(20)],
            [100, pytest.approx(40)],
        )
        await user.press("down space")
        assert len(series(user, "accuracy")) == len(series(user, "loss")) == 3
        await user.press("down enter", "difference from DER++, memory.size=20", "-12.00")
        await user.sees("-26.90 to +2.90")
        await user.press("3 right", "Average: brighter is better", "65.00 ± 5.00    75.00 ± 5.00")
        await user.press("left left", "Task-IL is", "Memory", "2.5 kB")
        await user.press("e", "Results, %")
        await user.press("5", "│ method")
        await user.press("right")
        await user.until(lambda: user.app.screen.query_one("#settings").scroll_x)
        assert len(user.app.screen.table.rows) == 12


async def test_the_curves_follow_a_run_that_another_process_trains():
    recorded_run(50)
    live = Recorder(Run.create(tiny_preset({"seed": 1, "training.epochs": 2}), sweep="study"))
    finished = birt_engine.open_run(birt_engine.list_runs()[-1].id).history()
    live.emit(
        ev.Started(versions={}, platform="", device="cpu", hardware="", precision="fp32", threads=1)
    )
    live.emit(finished.prepared)
    live.emit(ev.PhaseBegan(phase="training", task=0))
    async with using(keys="f4") as user:
        await user.sees("▼ study")
        await user.press("c", "1/2 finished")
        assert (await user.until(lambda: series(user, "loss")))[0].ys[0] == 3
        half = {"first_step": 0, "steps_per_epoch": 2, "losses": {"total": [5.0, 5.0]}, "fired": {}}
        live.emit(ev.Stepped(task=0, phase="training", images=8, seconds=1, device_bytes=0, **half))
        live.write_summary()
        await user.until(lambda: series(user, "loss")[0].ys[0] == 4)
        (loss,) = series(user, "loss")
        assert (
            max(x for x, high, y in zip(loss.xs, loss.highs, loss.ys, strict=True) if high > y) < 1
        )
    live.close()


async def test_a_label_is_kept_and_the_best_settings_are_saved():
    record_grid({"data.validation_share": 0.2})
    async with using(keys="f4") as user:
        await user.sees("▼ study")
        await user.press("c", "Save best")
        await user.press("end n", "Label the row")
        await user.enter(AWKWARD_NAMES[0])
        await user.sees(f"━━ {AWKWARD_NAMES[0]}")
        await user.press("b", "was the best of 4")
        await user.enter("best")
        await user.sees("Saved best")
        await user.press("o", "─ best ─")
    assert birt_engine.load_preset("best") == tiny_preset(
        {"name": "best", "method": "derpp", "memory.size": 40}
    )
    rows = json.loads(call("report", "study", "--json").stdout)["rows"]
    assert rows[-1]["title"] == AWKWARD_NAMES[0]


async def test_the_best_is_not_chosen_on_test_images_but_the_sweep_can_be_repeated(monkeypatch):
    for size in (20, 40):
        recorded_run(50, {"memory.size": size})
    async with using(keys="f4") as user:
        monkeypatch.setattr(user.app, "submit_all", (submitted := []).extend)
        await user.sees("▼ study")
        await user.press("c", "Save best")
        await user.press("b", "scored on the test images")
        await user.press("y", "study-validation", "0/2 finished")
    assert [(run.preset.memory.size, run.preset.evaluated_on) for run in submitted] == [
        (20, "validation"),
        (40, "validation"),
    ]


@pytest.mark.usefixtures("forked_children")
async def test_a_sweep_that_a_shell_started_is_stopped_from_here():
    assert call("sweep", *tiny_arguments(ENDLESS), "--seeds=0,1", "--detach").status == 0
    async with using(keys="f4") as user:
        await user.sees("0/2 finished")
        await user.press("c", "s Stop")
        assert "Resume" not in user.screen_text
        await user.press("p", "2 paused", "p Continue")
        await user.press("s", "Stop 2 runs?")
        await user.press("y", "2 stopped", "r Resume")
        await user.press("r", "s Stop")
        await user.press("s y", "2 stopped")
    assert statuses() == ["stopped"] * 2
