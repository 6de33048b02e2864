"""Teaching a finished run."""

import json
import shutil
import signal
from pathlib import Path

import pytest
import torch

import birt_engine
from birt_engine import InputError
from birt_engine.methods.registry import built_in_methods
from birt_engine.models import plan_teaching
from birt_engine.training.learner.row_files import StoredRows
from tests.photos import draw_photos, photo_run
from tests.runs.helpers import carry_on, outcome
from tests.support import call, tiny_preset


@pytest.fixture
def parent(finished_photo_run):
    return finished_photo_run


def contents(run):
    return {file: file.read_bytes() for file in run.path.rglob("*") if file.is_file()}


def kept_rows(run):
    return StoredRows(run.path, run.finished().saved, "test")


@pytest.mark.parametrize("pretrained", [True, False])
def test_a_chain_of_lessons_needs_only_each_parents_folder(tmp_path, home, pretrained):
    first = photo_run(tmp_path / "first", {"training.min_steps": 40, "data.tasks": 1}, pretrained)
    parent = shutil.move(first.path, tmp_path / "parent")
    for gone in (home, tmp_path / "first"):
        shutil.rmtree(gone)
    lesson = plan_teaching(
        birt_engine.open_run(parent), [draw_photos(tmp_path / "a", ["eel"], 5)]
    ).make_run()
    shutil.rmtree(parent)
    second = birt_engine.resume(lesson)
    assert (second.status, second.progress, second.taught_from) == ("finished", 1, first.id)
    cost = second.lesson
    assert (cost.new_classes, cost.new_before, cost.new_after) == (["eel"], 0, 100)
    assert (cost.old_before, cost.old_after, cost.suffered) == (100, 100, {})
    assert not (lesson.path / "inherited").exists()
    taught = call("teach", second.id, draw_photos(tmp_path / "b", ["ant", "fox"], seed=1), "--json")
    third = birt_engine.open_run(json.loads(taught.stdout)["id"])
    summary = third.summary()
    assert (summary.lesson.new_classes, summary.lesson.known_classes) == (["fox"], ["ant"])
    assert summary.lesson.new_before == 50
    assert summary.buffer == dict.fromkeys(["ant", "bee", "cow", "dog", "fox"], 5) | {"eel": 4}
    assert [(link.id, link.classes) for link in summary.chain] == [
        (first.id, 4),
        (second.id, 5),
        (third.id, 6),
    ]
    unseen = draw_photos(tmp_path / "test", summary.buffer, seed=2)
    assert birt_engine.evaluate(third, unseen).accuracy == 100
    assert first.id in call("runs", "show", third.id).stdout
    assert first.id in call("report", third.id).stdout
    assert f"{second.id} → " in call("runs", "list").stdout
    assert birt_engine.evaluate(third, corruptions=True).corruptions["none"] == 100


@pytest.mark.parametrize(
    ("method", "pretrained"),
    # From scratch g has weights to keep, and BiRT replays its outputs where ER replays images.
    [*((method, True) for method in built_in_methods()), ("birt", False), ("er", False)],
)
def test_every_method_is_taught_as_a_run_and_as_a_model(tmp_path, method, pretrained):
    parent = photo_run(tmp_path, {"method": method, "finetune.epochs": 1}, pretrained)
    folder = draw_photos(tmp_path / "new", ["eel", "fox"])
    run = plan_teaching(parent, [folder]).make_run()
    carry_on(run, 7)
    summary = birt_engine.resume(run)
    assert summary.weights_sha256 == birt_engine.teach(parent, folder).weights_sha256
    assert (
        summary.lesson.old_before == summary.accuracy_matrix[0][0] == parent.summary().last_accuracy
    )
    assert len(summary.class_accuracy) == 6
    g_before, g_after = (
        birt_engine.load_model(r).network.encoder.state_dict() for r in (parent, run)
    )
    torch.testing.assert_close(g_before, g_after, rtol=0, atol=0)
    _lives_on_as_a_model(run, tmp_path)


def _lives_on_as_a_model(run, tmp_path):
    photo = tmp_path / "new" / "eel" / "0.png"
    expected = birt_engine.predict(run, photo)
    assert birt_engine.add_model(run, "kept").cause is None
    assert birt_engine.predict("kept", photo) == expected
    birt_engine.edit("kept", rename={"ant": "red"})
    birt_engine.add_model(birt_engine.pack_model("kept", tmp_path / "kept.birt"), "copy")
    more = draw_photos(tmp_path / "more", ["ant", "gnu"], 3, seed=1)
    assert birt_engine.teach("copy", more, {"training.min_steps": 1}, force=True).in_use
    assert birt_engine.edit("copy", forget=[photo]).in_use
    assert birt_engine.prune_model("copy") == [2, 3]
    assert {"red", "gnu"} < birt_engine.predict("copy", photo)[0].probabilities.keys()


def test_a_killed_lesson_resumes_to_identical_weights_and_its_parent_is_unchanged(
    tmp_path, drive, parent
):
    folder = draw_photos(tmp_path / "new", ["eel"])
    before = contents(parent)
    command = ["teach", parent.id, str(folder), "--set=runtime.checkpoint_seconds=0"]
    assert (
        drive(*command, in_phase=[signal.SIGKILL, "training", 1, 60000]).status == -signal.SIGKILL
    )
    lesson = birt_engine.open_run("latest")
    assert 0 < len(lesson.history().curves[1, "training"]) < 12
    assert drive("resume", lesson.id).status == 0
    assert outcome(lesson) == outcome(birt_engine.open_run(birt_engine.teach(parent, folder).id))
    assert contents(parent) == before


def test_the_threshold_follows_the_lesson(tmp_path, parent):
    taught = birt_engine.teach(parent, draw_photos(tmp_path / "new", ["fox"]))
    photo = draw_photos(tmp_path / "test", ["fox"], 1, seed=3)
    assert [birt_engine.predict(run, photo)[0].unknown for run in (parent, taught.id)] == [
        True,
        False,
    ]


def test_kept_images_are_counted_and_stop_counting_once_trained_on(tmp_path):
    parent = photo_run(tmp_path, {"keep.held_out": 1})
    held_out, record = kept_rows(parent), parent.image_record()
    assert len({record.find(digest.hex()).class_name for digest in held_out}) == len(held_out) == 4
    assert parent.summary().held_out_bytes == sum(each.nbytes for each in held_out.values())
    shutil.copytree(tmp_path / "photos" / "ant", tmp_path / "again" / "ant")
    lesson = birt_engine.teach(parent, tmp_path / "again", {"data.split_seed": 1})
    assert birt_engine.open_run(lesson.id).finished().prepared.evaluation_counts == [1, 1, 1, 1]


def test_without_kept_images_a_lesson_says_what_it_could_not_measure(tmp_path):
    parent = photo_run(tmp_path, {"keep.held_out": 0})
    assert (kept_rows(parent), parent.summary().held_out_bytes) == ({}, 0)
    lesson = birt_engine.teach(parent, draw_photos(tmp_path / "new", ["eel"]))
    assert (lesson.lesson.old_after, lesson.lesson.new_after, lesson.chain[-1].classes) == (
        None,
        100,
        5,
    )
    assert any("No figure covers 4 classes" in text for text in lesson.warnings)
    assert len(birt_engine.load_model(lesson.id).class_names) == 5


def test_a_name_like_a_known_one_must_be_settled(tmp_path, parent):
    folder = draw_photos(tmp_path / "new", ["Ant"], seed=1)
    refused = call("teach", parent.id, folder)
    assert (refused.status, "--as Ant=ant" in refused.stderr) == (2, True)
    assert len(birt_engine.list_runs()) == 1
    for meant, classes in (("ant", 4), ("Ant", 5)):
        taught = json.loads(call("teach", parent.id, folder, f"--as=Ant={meant}", "--json").stdout)
        assert len(taught["buffer"]) == classes


def test_the_memory_is_shared_out_again_and_can_grow(tmp_path):
    parent = photo_run(tmp_path, {"memory.size": 12})
    folder = draw_photos(tmp_path / "new", ["eel", "fox"])
    (warning,) = plan_teaching(parent, [folder]).change.warnings
    assert "only 2 of its rows" in warning
    assert warning in birt_engine.teach(parent, folder).warnings
    grown = birt_engine.teach(parent, folder, {"memory.size": 30})
    assert list(grown.buffer.values()) == [3, 3, 3, 3, 8, 8]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model.width", 8),
        ("method", "er"),
        ("data.image_size", 32),
        ("memory.size", 4),
        ("finetune.source", "dataset"),
    ],
)
def test_what_cannot_change_is_refused_by_name(tmp_path, parent, key, value):
    with pytest.raises(InputError, match=f"{key}: "):
        birt_engine.teach(parent, draw_photos(tmp_path / "new", ["eel"]), {key: value})
    assert len(birt_engine.list_runs()) == 1


def test_a_model_of_grey_digits_learns_from_files(tmp_path):
    parent = birt_engine.train(tiny_preset({"finetune.source": "dataset"}))
    lesson = birt_engine.teach(parent.id, draw_photos(tmp_path / "new", ["bee"]))
    assert (lesson.status, lesson.preset.flip_probability, len(lesson.buffer)) == (
        "finished",
        0,
        11,
    )
    assert not lesson.used_images_beyond_memory


def test_a_run_of_format_1_is_refused_with_the_command_that_retrains_it(tmp_path):
    source = Path(__file__).parents[1] / "fixtures" / "format-1-results" / "finished"
    refused = call("teach", source, draw_photos(tmp_path / "new", ["eel"]))
    assert (refused.status, f"birt-tui run {source / 'preset.toml'}" in refused.stderr) == (2, True)


def test_a_lesson_takes_the_rate_that_its_parent_set_for_lessons(tmp_path):
    parent, folder = photo_run(tmp_path, {"lesson.learning_rate": 1e-5}), tmp_path / "photos"
    for overrides, rate in [({}, 1e-5), ({"training.learning_rate": 0.1}, 0.1)]:
        assert plan_teaching(parent, [folder], overrides).preset.training.learning_rate == rate
