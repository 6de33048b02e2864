"""Few shots, a long tail, blurry borders and an order that follows the seed."""

import json
from collections import Counter

import pytest

import birt_engine
from birt_engine.common.progress import no_progress
from birt_engine.config.presets.fields import settings_of
from birt_engine.config.presets.loading import build_preset
from birt_engine.config.presets.relevance import idle_keys
from birt_engine.data.tasks.stream import load_stream
from birt_engine.training.plan import plan_run
from tests.support import call, tiny_preset


def cifar100_counts(**data):
    """Planning reads no image."""
    settings = {"data.dataset": "cifar100", "data.path": None, "memory.size": 500}
    return plan_run(build_preset(settings | {f"data.{k}": v for k, v in data.items()}, "test"))


def images_by_task(overrides):
    stream = load_stream(tiny_preset(overrides), no_progress)
    digests, labels = stream.train.digests(), stream.train.labels.tolist()
    return [
        {digests[row]: stream.class_names[labels[row]] for row in task.train.tolist()}
        for task in stream.tasks
    ]


def test_few_shot_cifar100_is_60_whole_classes_and_8_sessions_of_5_ways_and_5_shots():
    plan = cifar100_counts(tasks=[60] + [5] * 8, shots=5)
    assert plan.task_images == [30_000] + [25] * 8
    assert plan.evaluation_counts == [100] * 100


@pytest.mark.parametrize(("ratio", "images"), [(100, 10_847), (0.01, 10_847), (10, 19_573)])
def test_the_long_tail_has_the_sizes_of_cifar100_lt_in_any_order(ratio, images):
    ordered = cifar100_counts(imbalance=ratio)
    shuffled = cifar100_counts(imbalance=ratio, class_order="shuffled")
    assert (sum(ordered.train_counts), ordered.evaluation_counts) == (images, [100] * 100)
    assert ordered.train_counts == sorted(shuffled.train_counts, reverse=True)
    by_name = dict(zip(shuffled.class_names, shuffled.train_counts, strict=True))
    assert [by_name[name] for name in ordered.class_names] == ordered.train_counts


def test_blurry_10_gives_each_task_a_tenth_of_its_images_from_all_other_classes():
    plan = cifar100_counts(tasks=10, blur=0.1)
    assert plan.train_counts == [500] * 100
    assert plan.task_names == cifar100_counts(tasks=10).task_names
    assert plan.task_images == pytest.approx([5000] * 10, abs=2)
    for own, counts in zip(plan.tasks, plan.task_counts, strict=True):
        assert {counts[label] for label in own} == {450}
        assert {counts[label] for label in range(100) if label not in own} == {5, 6}


def test_the_shots_are_nested_and_follow_the_split_seed_alone():
    whole, one, three = (images_by_task({"data.shots": shots}) for shots in (None, 1, 3))
    assert one[0] == whole[0]
    assert one[1].items() < three[1].items() < whole[1].items()
    assert set(Counter(three[2].values()).values()) == {3}
    assert images_by_task({"data.shots": 3, "seed": 1}) == three


def test_blurring_moves_images_and_neither_loses_nor_repeats_any():
    whole, blurred = images_by_task({}), images_by_task({"data.blur": 0.1})
    assert sorted(p for t in blurred for p in t.items()) == sorted(
        p for t in whole for p in t.items()
    )
    assert len(set(blurred[0].values())) == 10


def test_a_class_of_one_image_cannot_be_blurred():
    with pytest.raises(birt_engine.InputError, match=r"data\.blur: needs two"):
        plan_run(tiny_preset({"data.blur": 0.1, "data.train_per_class": 1}))


@pytest.mark.parametrize("method", ["birt", "icarl", "derpp"])
def test_a_run_under_every_protocol_does_what_its_plan_says(method):
    protocols = {"data.shots": 4, "data.imbalance": 3, "data.blur": 0.3, "method": method}
    plan = plan_run(preset := tiny_preset(protocols))
    summary = birt_engine.train(preset)
    history = birt_engine.open_run(summary.id).history()
    assert (summary.status, summary.tasks, summary.progress) == ("finished", plan.task_names, 1)
    assert history.prepared.train_counts == plan.train_counts
    assert [len(history.curves[task, "training"]) for task in range(3)] == plan.training_steps
    assert summary.task_incremental_accuracy > summary.last_accuracy
    assert call("runs", "show", summary.id).status == 0


def test_runs_whose_order_follows_the_seed_share_a_row():
    settings = {"data.class_order": "seed", "data.shots": 3, "method": "naive"}
    runs = [birt_engine.train(tiny_preset(settings | {"seed": seed})) for seed in (0, 1)]
    fixed = tiny_preset({"data.class_order": "shuffled", "data.class_order_seed": 1})
    assert runs[0].tasks != runs[1].tasks == plan_run(fixed).task_names
    assert "data.class_order_seed" in idle_keys(settings_of(runs[0].preset))
    runs.append(birt_engine.train(tiny_preset(settings | {"seed": 1, "data.shots": 2})))
    report = json.loads(call("report", *(run.id for run in runs), "--json").stdout)
    assert [(row["label"], row["n"]) for row in report["rows"]] == [
        ("data.shots=3", 2),
        ("data.shots=2", 1),
    ]
    (mismatch,) = [text for text in report["warnings"] if "Not comparable" in text]
    assert "other protocols" in mismatch
