"""`reencode`: the same photos and labels, on other encoders."""

import shutil

import pytest

import birt_engine
from birt_engine import InputError
from birt_engine.config.presets.toml_text import format_value
from birt_engine.models.reencoding import plan_reencoding
from tests.photos import draw_photos, model_settings, photo_model, tiny_model
from tests.support import call


@pytest.fixture
def other(tmp_path):
    photo_model(tmp_path, {"keep.unknown_share": 0.1})
    networks = {"model.pretrained": str(tiny_model(tmp_path / "wider", 2, width=32))}
    networks["model.second_encoder"] = str(tiny_model(tmp_path / "second", 3))
    return model_settings(tmp_path) | networks | {"data.image_size": 20}


def known(model="shop"):
    return {(i.digest, i.class_name, i.role, i.version) for i in birt_engine.list_images(model)}


def test_labels_corrections_erasures_and_history_carry_over(tmp_path, other):
    photos, ant = tmp_path / "photos", tmp_path / "test" / "ant" / "0.png"
    birt_engine.edit("shop", forget=[photos / "cow" / "0.png"], rename={"dog": "hound"})
    birt_engine.edit("shop", relabel={photos / "ant" / "0.png": "bee"}, force=True)
    birt_engine.teach("shop", draw_photos(tmp_path / "more", ["eel"]), force=True)
    before, answer = known(), birt_engine.predict("shop", ant)
    summary = birt_engine.reencode("shop", other)
    assert (summary.version, summary.in_use, summary.change) == (5, True, "Re-encoded 79 photos")
    assert (summary.pretrained.architecture.width, summary.last_accuracy) == (32, 100)
    assert (summary.lesson.old_images, summary.lesson.objections) == (25, [])
    assert known() == before
    assert birt_engine.open_run("shop").preset.keep.unknown_share == 0.1
    assert birt_engine.predict("shop@4", ant) == answer
    birt_engine.teach("shop", photos)  # neither undoes the edits, nor brings a class `dog`
    assert known() == before
    assert birt_engine.open_run("shop").preset.model.second_encoder == other["model.second_encoder"]


def test_missing_photos_are_named_first_and_can_be_found_or_left_out(tmp_path, other):
    gone, changed = tmp_path / "photos" / "ant" / "3.png", tmp_path / "photos" / "bee" / "4.png"
    (tmp_path / "moved").mkdir()
    gone.rename(tmp_path / "moved" / "renamed.png")
    shutil.copy(tmp_path / "photos" / "cow" / "0.png", changed)
    with pytest.raises(InputError, match="Cannot find 2 of the model's 70 photos") as refusal:
        birt_engine.reencode("shop", other)
    assert f"{gone} (ant)" in refusal.value.message
    assert f"{changed} (bee)" in refusal.value.message
    assert len(birt_engine.list_runs()) == 1
    options = [f"--set={key}={format_value(value)}" for key, value in other.items()]
    shown = call("reencode", "shop", "--photos", tmp_path / "moved", "--skip-missing", *options)
    assert f"Left out: {changed} (bee)" in shown.stderr
    paths = {image.path for image in birt_engine.list_images("shop")}
    assert len(paths) == 69
    assert str(tmp_path / "moved" / "renamed.png") in paths
    assert len(birt_engine.list_images("shop@1")) == 70


def test_no_class_is_lost_and_no_later_change_is_undone(tmp_path, other):
    run = plan_reencoding("shop", other).make_run()
    birt_engine.edit("shop", rename={"dog": "hound"})
    with pytest.raises(InputError, match="has changed meanwhile"):
        birt_engine.resume(run)
    shutil.rmtree(tmp_path / "photos" / "ant")
    with pytest.raises(InputError, match="No photo is left of ant"):
        birt_engine.reencode("shop", other, skip_missing=True)


def test_a_worse_encoder_is_held_back(tmp_path, other):
    import safetensors.torch

    blind = safetensors.torch.load_file(file := tmp_path / "wider" / "model.safetensors")
    blind["embeddings.patch_embeddings.projection.weight"].zero_()
    safetensors.torch.save_file(blind, file)
    del other["model.second_encoder"]
    summary = birt_engine.reencode("shop", other, fast=True)
    assert not summary.in_use
    assert "The earlier classes fell from 100.0%" in summary.lesson.objections[0]
