"""Saving presets with their comments."""

import re
import tomllib
from pathlib import Path

import pytest

from birt_engine import InputError, load_preset
from birt_engine.common.paths import presets_folder
from birt_engine.config.presets.editing import Draft, free_name, new_preset_file
from birt_engine.config.presets.fields import flatten, preset_fields
from birt_engine.config.presets.library import PresetFile, find_preset
from birt_engine.config.presets.toml_text import with_changes
from tests.support import AWKWARD_NAMES, tiny_preset


def built_in(name="digits"):
    return Draft.open(PresetFile(name, find_preset(name), built_in=True))


def own(contents, name="mine"):
    file = new_preset_file(name)
    file.path.parent.mkdir(parents=True, exist_ok=True)
    file.path.write_bytes(contents.encode())
    return Draft.open(file)


@pytest.mark.parametrize(
    "original",
    [
        find_preset("digits").read_text(),
        "",
        "# dotted\nnoise.label.percent = 2 # kept\ntraining.epochs = 3\nseed = 1",
        "noise = { label = { percent = 2 } } # inline\ntraining = { epochs = 3 }\n",
        "[noise]\nlabel.percent = 2 # only one of the four\n[data]\ntasks = 2\n",
        "[noise.label] # apart\npercent = 2\n[data]\ntasks = 2\n[noise.attention]\nstd = 2\n",
    ],
    ids=["digits", "empty", "dotted", "inline", "partly dotted", "out of order"],
)
def test_every_key_can_be_set_and_no_comment_is_lost(original):
    changes = {key: index for index, key in enumerate(preset_fields())}
    changed = with_changes(original, changes)
    assert flatten(tomllib.loads(changed)) == changes
    assert re.findall("#.*", changed) == re.findall("#.*", original)


def test_a_built_in_is_saved_only_under_a_new_name():
    draft, before = built_in(), find_preset("digits").read_bytes()
    draft.set("model.patch_size", 4)
    with pytest.raises(InputError, match="new name"):
        draft.save()
    file = draft.save_as("mine")
    assert "patch_size = 4 # " in file.path.read_text()
    assert load_preset("mine") == load_preset("digits", {"model.patch_size": 4, "name": "mine"})
    assert find_preset("digits").read_bytes() == before


def test_a_byte_order_mark_crlf_and_edits_made_meanwhile_survive_a_save():
    draft = own("\ufeff# note\r\n[memory]\r\nbatch_size = 4\r\n")
    with draft.file.path.open("ab") as file:
        file.write(b"size = 77\r\n")
    draft.set("memory.batch_size", None)
    draft.set("seed", 3)
    contents = draft.save().path.read_bytes()
    assert contents.count(b"\n") == contents.count(b"\r\n")
    preset = load_preset("mine")
    assert (preset.seed, preset.memory.size, preset.memory.batch_size) == (3, 77, None)


def test_a_path_means_the_same_folder_after_saving(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draft = own('[data]\ndataset = "folder"\npath = "../images"\n')
    assert 'path = "../images"' in draft.save_as("copy").path.read_text()
    assert draft.build().data.path == str(presets_folder().parent / "images")
    draft.set("data.path", "typed")
    draft.save()
    assert load_preset("mine").data.path == draft.build().data.path == str(tmp_path / "typed")


@pytest.mark.parametrize("name", ["", " ", "../x", "a\\b", ".x", "\x1b[31m", "DIGITS", "x" * 99])
def test_a_name_neither_picks_a_path_nor_hides_a_preset(name):
    with pytest.raises(InputError, match="another name"):
        built_in().save_as(name)
    assert not presets_folder().exists()


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_any_runs_preset_can_be_saved_under_the_suggested_name(name):
    draft = Draft.of_preset(tiny_preset({"name": name}))
    files = [draft.save_as(free_name(name)) for _ in range(2)]
    assert sorted(presets_folder().iterdir()) == sorted(file.path for file in files)
    assert load_preset(files[0].path) == tiny_preset({"name": files[0].name})


def test_changes_go_by_meaning():
    draft = own('[data]\ndataset = "CIFAR-10"\n')
    draft.set("data.dataset", "cifar10")
    draft.set("loss.consistency", 1)
    draft.set("seed", False)
    assert draft.changes == {"seed": False}


def test_the_replay_weight_follows_the_method_until_it_is_set():
    draft = Draft({"method": "birt"})
    draft.set("method", "er")
    assert (draft.build().loss.replay, draft.changes) == (1, {"method": "er"})
    assert "loss.replay" not in draft.settings
    draft.revert()
    assert draft.build().loss.replay == 0.4
    draft.set("loss.replay", 0.7)
    draft.set("method", "er")
    assert draft.build().loss.replay == draft.settings["loss.replay"] == 0.7


def test_a_preset_with_a_retired_key_loads_and_is_saved_without_it():
    stored = list(Path(__file__).parents[1].glob("fixtures/format-3-home/home/runs/*/preset.toml"))
    assert any("reading = " in path.read_text() for path in stored)
    for path in stored:
        draft = Draft.open(PresetFile("old", path, built_in=False))
        assert draft.build() == load_preset(path)
        assert "reading = " not in draft.save_as(path.parent.name).path.read_text()
