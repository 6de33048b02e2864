import csv
import json
from statistics import fmean

import birt_engine
from birt_engine.runs.folder import Run
from birt_engine.studies.reports.export import export_files
from birt_engine.studies.reports.figures import anytime_figure
from birt_engine.studies.reports.grouping import report_by_settings
from birt_engine.studies.reports.selection import select
from birt_engine.training.plan import plan_run
from tests.runs.helpers import carry_on, outcome, uninterrupted
from tests.support import call, tiny_preset

# Batch normalisation and dropout would both show a model that was scored in training mode.
ONE_PASS = {
    "training.epochs": 1,
    "model.stem": "conv",
    "model.encoder_blocks": 0,
    "model.patch_overlap": 0,
    "model.patch_size": 2,
    "model.blocks": 1,
    "model.dropout": 0.1,
}


def test_scoring_changes_nothing_and_agrees_with_the_evaluation_at_a_tasks_end():
    summary = birt_engine.train(tiny_preset(ONE_PASS | {"evaluation.every_steps": 1}))
    assert summary.weights_sha256 == uninterrupted(tiny_preset(ONE_PASS))["weights_sha256"]
    run = birt_engine.open_run(summary.id)
    scores = run.history().scores
    assert [score.step for score in scores] == list(range(1, 14))
    at_ends = {score.task: score.accuracy for score in scores}
    assert list(at_ends.values()) == summary.variants["working"].accuracy_after_task

    curve = [score.accuracy for score in scores]
    (row,) = json.loads(call("report", summary.id, "--json").stdout)["rows"]
    assert row["anytime_accuracy_mean"] == summary.anytime_accuracy == fmean(curve)
    (line,) = anytime_figure(report_by_settings(select([summary.id])).rows).axes[0].lines
    exported = csv.DictReader(export_files(run, ["csv"])["anytime.csv"].decode().splitlines())
    assert list(line.get_ydata()) == [float(row["accuracy"]) for row in exported] == curve


def test_steps_count_across_tasks_and_stopping_anywhere_changes_no_score():
    preset = tiny_preset(ONE_PASS | {"evaluation.every_steps": 3, "data.blur": 0.2})
    run = Run.create(preset)
    # Herding starts again after a stop, and needs a chance for each of the 10 classes.
    for chances in [1, 1, 1, 1, 1, 14, 2, 1, 1, 14, 3, 2, 1]:
        carry_on(run, chances)
    birt_engine.resume(run)
    scores = run.history().scores
    assert [(score.step, score.images) for score in scores] == [(n, 60) for n in (3, 6, 9, 12)]
    assert len(scores) == plan_run(preset).anytime_scores
    assert outcome(run) == uninterrupted(preset)


def test_the_plan_warns_when_there_would_be_no_score():
    (doubt,) = plan_run(tiny_preset({"evaluation.every_steps": 1000})).doubts
    assert "only 26 training steps" in doubt
