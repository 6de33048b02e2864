"""Whole runs with filters, codecs and ridge: what they may see, and how they resume."""

from unittest.mock import Mock

import pytest
import torch
from PIL import Image

import birt_engine
from birt_engine.common.randomness import Generators
from birt_engine.common.tensor_files import read_tensors
from birt_engine.data.images.image_set import Images
from birt_engine.runs.folder import Run
from birt_engine.runs.unlearnt import unlearnt_warnings
from birt_engine.training.loop.objectives import LearnTask
from birt_engine.training.plan import plan_run
from tests.photos import draw_photos, photo_run
from tests.runs.helpers import carry_on, outcome, uninterrupted
from tests.stepping import FAST_RECIPE, FILTERS, random_pixels, second_task
from tests.support import tiny_preset

PRODUCT = {"memory.codec": "product", "memory.codes": 2, "memory.bytes": 5_000}
STRONG = {"model.filter_iterations": 2, "model.colour_filters": 2, "model.flip_averaging": True}
CASES = {
    "compact": FILTERS | PRODUCT,
    "strong": FILTERS | PRODUCT | STRONG | {"memory.codec": "transform"},
    "ridge": FILTERS | {"method": "ridge"},
}


def kept(run):
    return read_tensors(run.learner_path, run.finished().saved.learner_sha256)


@pytest.mark.parametrize("case", CASES)
def test_stopping_every_few_steps_changes_nothing(case):
    preset = tiny_preset(CASES[case])
    run, stops = Run.create(preset), 0
    while carry_on(run, 5).status == "stopped":
        stops += 1
    assert stops > 1
    assert outcome(run) == uninterrupted(preset)


@pytest.mark.parametrize("case", CASES)
def test_only_task_1s_training_images_reach_the_filters_and_the_books(case, tmp_path):
    def fitted(*changed):
        root = tmp_path / "+".join(["images", *changed]).replace("/", " ")
        for seed, folder in enumerate(
            f"{split}/{c}" for split in ("train", "test") for c in "abcd"
        ):
            (root / folder).mkdir(parents=True)
            for number, pixels in enumerate(random_pixels(6, seed + 99 * (folder in changed))):
                Image.fromarray(pixels[0].numpy()).save(root / folder / f"{number}.png")
        data = {"data.dataset": "folder", "data.path": str(root), "data.tasks": 2}
        run = birt_engine.open_run(birt_engine.train(tiny_preset(CASES[case] | data)).id)
        return [
            v
            for k, v in sorted(kept(run).items())
            if "backbone.encoder" in k or "memory.books" in k
        ]

    original = fitted()
    assert len(original) == {"compact": 7, "strong": 14, "ridge": 3}[case]
    assert all(map(torch.equal, original, fitted("train/c", "train/d", "test/a", "test/c")))
    assert not all(map(torch.equal, original, fitted("train/b")))


def test_a_lesson_keeps_the_books_and_the_budget(tmp_path):
    parent = photo_run(tmp_path, CASES["compact"] | {"memory.bytes": 4_500}, pretrained=False)
    lesson = birt_engine.teach(parent, draw_photos(tmp_path / "new", ["eel"]))
    before, after = (kept(run) for run in (parent, birt_engine.open_run(lesson.id)))
    (books,) = (key for key in before if key.endswith("memory.books.entries"))
    assert torch.equal(before[books], after[books])
    assert (set(lesson.buffer.values()), lesson.state_bytes) == ({3}, 4096 + 5 * (16 + 3 * 18))


def test_current_rows_are_rounded_and_viewed_as_replayed_ones_are():
    method = second_task(FAST_RECIPE | PRODUCT | {"augment.replay_flip": 1.0})
    rows, pixels = torch.arange(5), random_pixels(5, seed=9)
    objective = LearnTask(method, method.working, rows, Images(pixels, 3 + rows % 3))
    inputs = objective.draw(rows, Generators(0)).inputs
    method.memory.put({3: method.to_store(pixels)})
    views = {name: inputs[f"current_{name}"] for name in ("cells", "flipped")}
    replayed = method.recalled_representations(views | {"replay_rows": 15 + rows})
    assert torch.equal(objective.batch(inputs)[0], replayed)
    assert not torch.allclose(
        method.memory.get("representations")[15:], method.backbone.represent(pixels)
    )


def doubts(name, overrides=None):
    return " ".join(plan_run(birt_engine.load_preset(name, overrides or {})).doubts)


def test_the_plan_warns_of_too_few_steps_and_names_the_keys():
    small = {"data.train_per_class": 150}
    assert "only 24 steps" in doubts("cifar10-fast", small)
    assert "loss.old_class_margin, or set training.min_steps to 125" in doubts(
        "cifar10-fast", small
    )
    assert doubts("cifar10-fast", small | {"training.min_steps": 125}) == ""
    assert doubts("cifar10-fast", small | {"method": "icarl"}) == ""  # it has no margin
    assert "consolidation.decay" in doubts("cifar100-fast", {"data.train_per_class": 50})


def test_the_plan_warns_if_the_model_that_answers_for_cls_er_lags():
    short = {"method": "cls_er", "data.tasks": 10, "training.min_steps": 0}
    assert doubts("cifar100-compact", short) == ""
    warning = doubts("cifar100-compact", short | {"cls_er.stable_decay": 0.999})
    assert "120 steps, in which the stable model may move just 8%" in warning


@pytest.mark.parametrize("name", ["cifar10-compact", "cifar100-compact", "cifar10-ridge"])
def test_the_compact_presets_have_steps_enough_for_any_data(name):
    assert doubts(name) == doubts(name, {"data.train_per_class": 5}) == ""


def test_the_summary_names_the_tasks_that_were_not_learnt():
    tasks = [["a"], ["b"], ["c", "d"], ["e", "f"]]
    matrix = [[100], [0, 54], [0, 0, 33], [90, 90, 90, 7]]
    scores = [Mock(correct=row, confusion=[[100]] * len(row)) for row in matrix]
    (warning,) = unlearnt_warnings(birt_engine.load_preset("cifar10-fast"), tasks, scores)
    assert "task 2 (54%), task 4 (7%)." in warning
    assert all(key in warning for key in ("training.min_steps", "loss.old_class_margin"))
    summary = birt_engine.train(tiny_preset({"loss.old_class_margin": 50.0, "finetune.epochs": 0}))
    assert "Not learnt" in summary.warnings[-1]
