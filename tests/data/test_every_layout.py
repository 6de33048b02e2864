"""Every kind of layout, with every command that learns from a path."""

import io
import shutil

import pytest

import birt_engine
from birt_engine import InputError
from birt_engine.config.schema.data import Data
from birt_engine.data.images.digests import digest_of
from birt_engine.data.images.pictures import read_picture
from birt_engine.data.layouts.survey import survey_images, survey_path
from tests.data.drawing import counts, draw, each, lay, noise, survey, touch
from tests.data.layouts import LAYOUTS
from tests.photos import model_settings
from tests.support import tiny_preset


def write(kind, root, classes):
    """Gives the path, and each file's class by its name."""
    images = []
    for number, name in enumerate(classes * 3):
        noise((name, number)).save(contents := io.BytesIO(), "PNG")
        images.append((f"IMG_{number}.png", contents.getvalue(), name))
    return LAYOUTS[kind](root, images) or root, {file: name for file, _, name in images}


def known(summary):
    record = birt_engine.open_run(summary.id).image_record()
    return sorted((image.path.rpartition("/")[2], image.class_name) for image in record.images)


@pytest.mark.parametrize("kind", LAYOUTS)
def test_it_can_be_run_learnt_and_taught(tmp_path, kind):
    first, truth = write(kind, tmp_path / "first", ["ant", "bee"])
    lesson, more = write(kind, tmp_path / "lesson", ["cow", "eel"])
    assert survey(first).cautions == []
    data = {"dataset": "folder", "path": first, "tasks": 1}
    run = birt_engine.train(tiny_preset({"data": data, "model.blocks": 2, "training.epochs": 1}))
    assert known(run) == sorted(truth.items())
    settings = model_settings(tmp_path) | {"training.min_steps": 1}
    assert known(birt_engine.learn(first, settings, name="shop")) == sorted(truth.items())
    assert known(birt_engine.teach("shop", lesson)) == sorted([*truth.items(), *more.items()])


def test_images_without_labels_are_listed_by_the_same_rules(tmp_path):
    touch(root := tmp_path / "set", "a/1.jpg", "a/1_mask.png", "train/2.jpg", "notes.md")
    archive, data = shutil.make_archive(root, "zip", root), Data(exclude=["*_mask.png"])
    for path in (root, archive):
        assert survey_images(path, data).files == [f"{path}/a/1.jpg", f"{path}/train/2.jpg"]
        assert classes_of(survey_images(path, data, class_name="ant")) == ["ant", "ant"]
    assert survey_images(f"{archive}/a/1.jpg", data).files == [f"{archive}/a/1.jpg"]
    with pytest.raises(InputError, match="no images"):
        survey_images(root / "a/1_mask.png", data).refuse()


def classes_of(found):
    return [row.class_name for row in found.rows]


def test_classes_may_be_named_train_and_test(tmp_path):
    lay(tmp_path / "three", "{}", classes=(names := ["bus", "test", "train"]))
    assert counts(survey(tmp_path / "three")) == {"train": each(2, names)}
    lay(tmp_path / "sorted", "{}", classes=names[1:])
    found = survey_path(tmp_path / "sorted", Data(), known_classes=names)
    assert (counts(found), found.cautions) == ({"train": each(2, names[1:])}, [])


def test_a_model_resizes_as_the_files_of_its_network_say(tmp_path):
    settings = model_settings(tmp_path) | {"training.min_steps": 1}
    (tmp_path / "model/preprocessor_config.json").write_text('{"resample": 3}')
    run = birt_engine.open_run(birt_engine.learn(tmp_path / "photos", settings, name="shop").id)
    image = run.image_record().images[0]
    bicubic = read_picture(image.path, 16, data=Data(interpolation="bicubic"))
    assert image.pixels == digest_of(bicubic.tobytes()).hex()


def test_a_model_whose_classes_are_train_and_test_is_taught_them_again(tmp_path):
    settings = model_settings(tmp_path) | {"data.train": ".", "training.min_steps": 1}
    for folder in ("first", "lesson"):
        draw(tmp_path, folder + "/{}", 3, ["train", "test"])
    birt_engine.learn(tmp_path / "first", settings, name="shop")
    record = birt_engine.open_run(birt_engine.teach("shop", tmp_path / "lesson").id).image_record()
    assert record.class_counts == {"train": 6, "test": 6}
