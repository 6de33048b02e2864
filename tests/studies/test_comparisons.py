"""Paired differences, each seed's figures, and the metrics beyond the usual columns."""

import csv
import io
import json
import math
from statistics import fmean

import pytest
from scipy.stats import ttest_rel

import birt_engine
from birt_engine.runs import events as ev
from birt_engine.studies.reports.figures import differences_figure
from birt_engine.studies.reports.grouping import report_by_settings
from birt_engine.studies.reports.selection import select
from tests.studies.recorded import recorded_run
from tests.support import call, tiny_preset

ER, BIRT = {0: 40, 1: 60, 2: 80, 3: 99}, {0: 43, 1: 61, 2: 85, 4: 11}


@pytest.fixture
def study():
    for method, by_seed in (("er", ER), ("birt", BIRT)):
        for seed, accuracy in by_seed.items():
            recorded_run(accuracy, {"method": method, "seed": seed})


def rows(*options):
    outcome = call("report", "study", "--json", *options)
    assert outcome.status == 0, outcome.stderr
    return json.loads(outcome.stdout)["rows"]


def text(*options):
    return " ".join(call("report", "study", *options).stdout.split())


@pytest.mark.usefixtures("study")
def test_differences_are_scipys_paired_test_over_the_shared_seeds():
    expected = ttest_rel([43, 61, 85], [40, 60, 80])
    reference, row = rows("--against=er")
    parts = [row[f"last_accuracy_difference_{part}"] for part in ("pairs", "mean", "low", "high")]
    assert parts == pytest.approx([3, 3, *expected.confidence_interval()])
    assert row["last_accuracy_difference_p"] == pytest.approx(expected.pvalue)
    assert (row["against"], reference["last_accuracy_difference_mean"]) == ("method=er", None)
    er, birt = report_by_settings(select(["study"])).rows
    (bar,) = differences_figure([birt], er, ["last_accuracy"]).axes[0].containers
    assert bar.lines[2][0].get_segments()[0][:, 0] == pytest.approx(parts[2:])


@pytest.mark.usefixtures("study")
def test_every_format_has_the_differences_and_each_seed():
    options = ("--against=1", "--each-seed", "--metrics=last_accuracy")
    for kind, expected in {
        "table": ["BiRT Last 3 +3.00 -1.97 to +7.97 0.122", "ER 3 99.00"],
        "markdown": ["| Last | 3 | +3.00 | -1.97 to +7.97 | 0.122 |", "| ER | 3 | 99.00 |"],
        "latex": ["& Last & 3 & +3.00 & $-$1.97 to +7.97 & 0.122", "ER & 3 & 99.00"],
    }.items():
        shown = text(*options, "--format", kind)
        assert [part for part in expected if part not in shown] == []
    _, row = csv.DictReader(io.StringIO(call("report", "study", *options, "--format=csv").stdout))
    assert (
        dict(zip(*map(json.loads, [row["seeds"], row["last_accuracy_values"]]), strict=True))
        == BIRT
    )
    assert float(row["last_accuracy_difference_mean"]) == 3


def test_one_pair_has_no_interval_and_equal_differences_have_no_p():
    for seed in (0, 1):
        recorded_run(50, {"method": "er", "seed": seed})
        recorded_run(52, {"seed": seed})
    recorded_run(49, {"method": "derpp"})
    recorded_run(49, {"method": "er_ace", "seed": 7})
    shown = text("--against=method=er", "--metrics=last_accuracy")
    for line in ("BiRT Last 2 +2.00 +2.00 to +2.00 –", "DER++ Last 1 -1.00 – –", "ACE Last 0 – –"):
        assert line in shown


@pytest.mark.parametrize(
    ("name", "expected"),
    [("birt", "Several rows"), ("eer", "label: ER"), ("er", "no finished run")],
)
def test_a_reference_that_is_no_one_finished_row_is_refused(name, expected):
    recorded_run(50, {"memory.size": 20})
    recorded_run(50, {"memory.size": 30})
    recorded_run(50, {"method": "er"}, status="diverged")
    outcome = call("report", "study", "--against", name)
    assert (outcome.status, expected in outcome.stderr) == (2, True)


def test_tasks_and_classes_each_count_the_same_in_their_means():
    settings = {"data.tasks": [8, 2], "data.test_per_class": None, "method": "naive"}
    summary = birt_engine.train(tiny_preset(settings))
    (row,) = json.loads(call("report", summary.id, "--json").stdout)["rows"]
    assert row["task_mean_accuracy_mean"] == fmean(summary.accuracy_matrix[-1])
    assert row["balanced_accuracy_mean"] == fmean(summary.class_accuracy.values())
    assert row["task_mean_accuracy_mean"] != row["last_accuracy_mean"]


def test_a_methods_own_metrics_are_columns_with_their_last_values():
    for seed in range(2):
        values = [{"drift_%": 9, "lost": 1}, {"drift_%": 0.001 + 0.002 * seed, "lost": math.nan}]
        run = recorded_run(
            50, {"seed": seed}, events=[ev.Measured(task=1, values=v) for v in values]
        )
    run.summary_path.unlink()
    assert run.summary().metrics == {"drift_%": 0.003}
    recorded_run(50, {"method": "er"})
    assert [row["metrics.drift_%_values"] for row in rows()] == [[0.001, 0.003], [None]]
    assert "0.002 ± 0.001414" in text("--metrics=drift_%")
    assert r"Forgetting & drift\_\% & Memory" in text("--format=latex")


def test_a_figure_that_some_seeds_lack_has_no_mean():
    recorded_run(50, events=[ev.Measured(task=1, values={"drift": 1})])
    recorded_run(50, {"seed": 1})
    assert rows()[0]["metrics.drift_mean"] is None


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        (
            [{"method": "er"}, {"method": "derpp", "derpp.logits": 0.7}],
            ["method=er", "method=derpp"],
        ),
        (
            [{"method": "er"}, *({"method": "derpp", "derpp.logits": x} for x in (0.1, 0.7))],
            ["method=er", "method=derpp, derpp.logits=0.1", "method=derpp, derpp.logits=0.7"],
        ),
        (
            [{"method": "er"}, {"memory.batch_size": 4}],
            ["method=er", "method=birt, memory.batch_size=4"],
        ),
        ([{}, {"memory.batch_size": 4}], ["memory.batch_size=unset", "memory.batch_size=4"]),
        (
            [{"derpp.logits": 0.1}, {"derpp.logits": 0.7}],
            ["birt, derpp.logits=0.1", "birt, derpp.logits=0.7"],
        ),
    ],
)
def test_labels_name_only_what_differs_and_is_used(settings, labels):
    for each in settings:
        recorded_run(50, each)
    assert [row["label"] for row in rows()] == labels
