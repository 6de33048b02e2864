"""A run knows its images, so none is scored after it was trained on, or stored twice."""

import json
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import birt_engine
from birt_engine import InputError
from birt_engine.data.images.digests import content_digest
from birt_engine.methods.birt import Birt
from birt_engine.models import plan_teaching
from birt_engine.training.learner.row_files import StoredRows
from tests.photos import draw_photos, photo_run
from tests.support import call

FORMAT_2 = Path(__file__).parents[1] / "fixtures" / "format-2-teachable"
QUICK = {"training.min_steps": 1, "memory.size": 200}


def taught(parent, folder, overrides=None, **options):
    summary = birt_engine.teach(parent, folder, overrides, **options)
    assert summary.status == "finished", summary.cause
    return birt_engine.open_run(summary.id)


def rows(run, kind):
    return StoredRows(run.path, run.finished().saved, kind)


def digests(files):
    return {content_digest(file).hex() for file in files}


def scored(run):
    return set(run.evaluation().digests) | set(map(bytes.hex, rows(run, "test")))


def trained(run):
    return {image.digest for image in run.image_record().with_role("train")}


def rows_by_class(run):
    record = run.image_record()
    return Counter(record.find(digest).class_name for digest in record.memory)


@pytest.fixture
def parent(tmp_path):
    return photo_run(tmp_path, QUICK | {"data.tasks": 1})


def test_the_record_names_every_image_and_every_row(tmp_path, parent):
    record, files = parent.image_record(), list((tmp_path / "photos").rglob("*.png"))
    assert {(i.digest, i.path, i.class_name, i.run) for i in record.images} == {
        (content_digest(file).hex(), str(file), file.parent.name, parent.id) for file in files
    }
    assert Counter(image.role for image in record.images) == {"train": 32, "test": 8}
    assert rows_by_class(parent) == parent.summary().buffer
    assert (parent.summary().scored_on, parent.summary().scored_images) == ("held out", 8)
    smaller = photo_run(tmp_path, QUICK | {"data.tasks": 1, "data.image_size": 8})
    assert trained(smaller) == trained(parent)


def test_a_lesson_on_a_grown_folder_scores_nothing_that_was_trained_on(tmp_path, parent):
    lesson = taught(parent, draw_photos(tmp_path / "photos", ["ant", "bee", "cow", "dog"], 13))
    assert scored(lesson)
    assert not scored(lesson) & (trained(parent) | trained(lesson))
    held = torch.stack([*rows(lesson, "memory").values()]).flatten(1)
    assert len(held.unique(dim=0)) == len(held) == len(trained(lesson))
    assert any("that the model has learnt" in text for text in lesson.summary().warnings)


def test_a_lesson_of_training_images_alone_is_scored_on_the_kept_ones(tmp_path, parent):
    for image in parent.image_record().with_role("train"):
        (tmp_path / "again" / image.class_name).mkdir(parents=True, exist_ok=True)
        with Image.open(image.path) as picture:  # another name, and other bytes
            (tags := PngInfo()).add_text("saved", "again")
            picture.save(
                tmp_path / "again" / image.class_name / f"{image.digest}.png", pnginfo=tags
            )
    lesson = taught(parent, tmp_path / "again").summary()
    assert (lesson.lesson.old_images, lesson.lesson.new_after, lesson.scored_images) == (8, None, 8)
    assert lesson.buffer == parent.summary().buffer
    assert call("runs", "show", lesson.id).status == 0


def test_the_later_label_replaces_the_earlier(tmp_path, parent):
    photos = draw_photos(tmp_path / "new", ["eel"]) / "eel"
    first = taught(parent, shutil.copytree(photos, tmp_path / "plastic"))
    glass = shutil.copytree(photos, tmp_path / "glass")
    with pytest.raises(InputError, match="would remove the class plastic"):
        taught(first, glass)
    spared = next(i for i in first.image_record().with_role("train") if i.class_name == "plastic")
    (glass / Path(spared.path).name).unlink()
    second = taught(first, glass)
    summary, classes = second.summary(), Counter(i.class_name for i in second.image_record().images)
    assert (classes["plastic"], classes["glass"], summary.buffer["plastic"]) == (1, 9, 1)
    assert +Counter(summary.buffer) == rows_by_class(second)
    assert summary.lesson.relabelled == 9
    assert "The new label replaces an earlier one for 9 of the images." in summary.warnings


def test_a_copy_of_a_training_image_in_the_test_split_is_not_scored(tmp_path):
    root = tmp_path / "shop"
    draw_photos(root / "train", ["ant", "bee"], 4)
    draw_photos(root / "test", ["ant", "bee"], 3, seed=1)
    shutil.copy(root / "train" / "ant" / "0.png", root / "test" / "ant" / "copy.png")
    run = photo_run(tmp_path, QUICK | {"data.path": str(root)})
    assert (run.summary().scored_on, run.summary().scored_images) == ("test", 6)
    assert birt_engine.evaluate(run).trained_on == 0
    assert birt_engine.evaluate(run, root).trained_on == 1


def test_evaluate_counts_trained_images_under_any_name(tmp_path, parent):
    lesson = taught(parent, draw_photos(tmp_path / "new", ["eel"]))
    moved = shutil.copytree(tmp_path / "photos", tmp_path / "moved")
    for file in list(moved.rglob("*.png")):
        file.rename(file.with_stem(f"renamed {file.stem}"))
    figures = json.loads(call("evaluate", lesson.id, moved, "--json").stdout)
    assert figures["trained_on"] == 32
    assert any(
        text.startswith("32 of these 40 images were trained") for text in figures["warnings"]
    )


def test_a_run_of_format_2_says_once_what_it_cannot_know(tmp_path):
    old = birt_engine.open_run(shutil.copytree(FORMAT_2 / "pretrained", tmp_path / "old"))
    eels = draw_photos(tmp_path / "a", ["eel"])
    lesson = taught(taught(old, eels), draw_photos(tmp_path / "b", ["fox"]))
    assessment = birt_engine.evaluate(old, draw_photos(tmp_path / "c", ["ant"]))
    for warnings in (lesson.summary().warnings, assessment.warnings):
        assert sum(f"Run {old.id} is from before" in text for text in warnings) == 1
    assert assessment.trained_on is None
    assert rows_by_class(lesson) == lesson.summary().buffer


LESSONS = st.lists(
    st.dictionaries(st.integers(0, 23), st.sampled_from(["ant", "bee", "eel"]), min_size=6),
    min_size=2,
    max_size=3,
)


@settings(max_examples=8)
@given(lessons=LESSONS, size=st.sampled_from([12, 200]))
def test_in_any_chain_nothing_scored_was_trained_on_and_no_image_has_two_rows(
    tmp_path, parent, lessons, size
):
    pool = [*sorted((tmp_path / "photos").rglob("*.png"))[::3], *_more_photos(tmp_path)]
    labels = {image.digest: image.class_name for image in parent.image_record().images}
    run, ever_trained = parent, trained(parent)
    for photos in lessons:
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        for number, name in photos.items():
            (folder / name).mkdir(exist_ok=True)
            for copy in range(1 + number % 2):
                shutil.copy(pool[number], folder / name / f"{number + len(photos)}-{copy}.png")
            labels[content_digest(pool[number]).hex()] = name
        try:
            run = taught(run, folder, {"memory.size": size})
        except InputError as error:
            assume("would remove the class" not in error.title)
            raise
        own_scored = set(run.evaluation().digests)
        ever_trained |= digests(folder.rglob("*.png")) - own_scored
        record = run.image_record()
        assert not scored(run) & ever_trained
        assert trained(run) == ever_trained
        assert len(set(record.memory)) == len(record.memory) <= size
        assert {image.digest: image.class_name for image in record.images} == labels
        assert rows_by_class(run) == +Counter(run.summary().buffer)


def _more_photos(root):
    return sorted(draw_photos(root / "more", ["eel"], seed=5).rglob("*.png"))


def test_a_run_fails_if_what_it_saved_answers_otherwise(tmp_path, monkeypatch):
    def models(self, working):
        shifted = self.frozen_copy(working)
        plain = shifted.head.forward
        shifted.head.forward = lambda features: plain(features).roll(1, dims=1)
        return {"working": shifted, "semantic": working}

    monkeypatch.setattr(Birt, "models", models)
    with pytest.raises(AssertionError, match="The saved model answers 8 of 8 images otherwise"):
        photo_run(tmp_path, QUICK)
    assert birt_engine.list_runs()[0].status == "failed"


def test_a_lesson_that_ruins_earlier_classes_warns_and_two_photos_prove_nothing(tmp_path, parent):
    unsorted = tmp_path / "unsorted"
    unsorted.mkdir()
    for file in draw_photos(tmp_path / "mixed", ["ant", "bee", "cow"], seed=4).rglob("*.png"):
        shutil.copy(file, unsorted / f"{file.parent.name}-{file.name}")
    careless = {"training.min_steps": 40, "loss.replay": 0, "training.learning_rate": 0.01}
    ruined = taught(parent, unsorted, careless | {"data.classes": "top"}).summary()
    assert any(text.startswith("The earlier classes fell from 100.0%") for text in ruined.warnings)
    twins = shutil.copytree(draw_photos(tmp_path / "a", ["ant"], seed=6) / "ant", tmp_path / "twin")
    unlearnt = taught(parent, twins, {"loss.old_class_margin": 0}).summary()
    assert not any(text.startswith("Not learnt") for text in unlearnt.warnings)


def test_subfolders_that_may_be_batches_name_both_readings(tmp_path, parent):
    for seed, day in enumerate(["monday", "tuesday"]):
        shutil.move(draw_photos(tmp_path / day, ["eel"], 4, seed) / "eel", tmp_path / "eel" / day)
    refused = call("teach", parent.id, tmp_path / "eel")
    assert refused.status == 2
    assert all(o in " ".join(refused.stderr.split()) for o in ("--class eel", "data.classes=top"))
    apart = call("teach", parent.id, tmp_path / "eel", "--set=data.classes=top", "--json")
    assert json.loads(apart.stdout)["lesson"]["new_classes"] == ["monday", "tuesday"]
    assert "--class eel" in apart.stderr
    as_one = call("teach", parent.id, tmp_path / "eel", "--class=eel", "--json")
    assert json.loads(as_one.stdout)["lesson"]["new_classes"] == ["eel"]


def test_a_mistyped_alias_is_refused_and_a_right_one_is_remembered(tmp_path, parent):
    folder = draw_photos(tmp_path / "new", ["Ant"], seed=1)
    with pytest.raises(InputError, match="Did you mean --as Ant=ant"):
        birt_engine.teach(parent, folder, aliases={"Ant": "atn"})
    first = taught(parent, folder, aliases={"Ant": "ant"})
    second = taught(first, draw_photos(tmp_path / "more", ["Ant"], seed=2))
    unseen = draw_photos(tmp_path / "test", ["Ant"], seed=3)
    assert birt_engine.evaluate(second, unseen).class_accuracy == {"ant": 100}
    assert second.record.name == "photos + new + more"


def test_a_number_in_another_spelling_is_asked_about(tmp_path, parent):
    first = taught(parent, shutil.move(draw_photos(tmp_path, ["eel"]) / "eel", tmp_path / "1"))
    folder = shutil.move(draw_photos(tmp_path, ["eel"], seed=1) / "eel", tmp_path / "01")
    assert plan_teaching(first, [folder]).naming.doubtful == {"01": "1"}


def test_other_codes_and_a_damaged_parent_are_refused_before_training(tmp_path, parent):
    folder = draw_photos(tmp_path / "new", ["eel"])
    with pytest.raises(InputError, match=r"memory\.codes: cannot change"):
        birt_engine.teach(parent, folder, {"memory.codes": 2})
    parent.learner_path.write_bytes(parent.learner_path.read_bytes()[:-1])
    with pytest.raises(InputError) as refusal:
        birt_engine.teach(parent, folder)
    assert str(parent.learner_path) in refusal.value.message
    assert len(birt_engine.list_runs()) == 1
