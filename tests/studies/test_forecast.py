import pytest

import birt_engine
from birt_engine.runs.folder import Run
from birt_engine.studies.reports.forecast import forecast_time, paced_runs
from birt_engine.training.plan import plan_run
from birt_engine.training.resources import encoding_cost
from tests.photos import photo_preset
from tests.support import tiny_preset


def test_it_follows_the_work_and_the_pace_of_like_runs():
    summary = birt_engine.train(tiny_preset())
    Run.create(tiny_preset())
    assert [run.id for run in paced_runs()] == [summary.id]
    plan = plan_run(tiny_preset({"training.epochs": 1000, "finetune.epochs": 0}))
    at_100 = summary.model_copy(update={"images_per_second": 100.0, "seconds": 60.0})
    time = forecast_time(plan, [at_100])
    assert time.training_seconds == pytest.approx(plan.total_images / 100, rel=0.01)
    assert time.runs == 1
    far_larger = plan_run(tiny_preset({"model.width": 512}))
    assert forecast_time(far_larger, [at_100]) == forecast_time(far_larger, [])
    large, small = forecast_time(far_larger, []), forecast_time(plan_run(tiny_preset()), [])
    assert large.training_seconds > 5 * small.training_seconds


def test_even_the_smallest_run_waits_for_loading():
    assert 5 < forecast_time(plan_run(tiny_preset()), []).seconds < 10


def test_encoding_counts_until_a_run_has_done_it(tmp_path):
    plan = plan_run(photo_preset(tmp_path))
    assert forecast_time(plan, []).encoding_seconds == encoding_cost(plan).cpu_seconds > 0
    assert forecast_time(plan, [birt_engine.train(plan.preset)]).encoding_seconds == 0
