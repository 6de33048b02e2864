"""Every command of the tutorials, on a tiny model and with little training."""

import shlex
from pathlib import Path

import pytest

import birt_engine
from birt_engine.config import load_template, to_toml
from birt_engine.config.presets import library
from scripts.tutorials import ROOT, follow
from tests.photos import tiny_model
from tests.support import call, tiny_preset


@pytest.fixture
def follow_page(tmp_path, monkeypatch):
    """Gives a function from a page's name to its text, with the output of this test."""
    (presets := tmp_path / "presets").mkdir()
    small = {"model.pretrained": str(tiny_model(tmp_path / "model")), "data.image_size": 16}
    small |= {"model.tokens": 9, "training.epochs": 1, "training.min_steps": 4}
    (presets / "learn.toml").write_text(to_toml(load_template("learn", small)))
    short = {"data.tasks": 2, "training.epochs": 1, "training.batch_size": 25, "finetune.epochs": 0}
    (presets / "digits.toml").write_text(to_toml(tiny_preset(short)))
    monkeypatch.setattr(library, "built_in_folder", lambda: presets)
    monkeypatch.chdir(tmp_path)

    def run(command):
        program, *arguments = shlex.split(command)
        outcome = call(*arguments)
        assert (program, outcome.status) == ("birt-tui", 0), f"{command}\n{outcome.stderr}"
        return outcome.stdout

    return lambda name: follow((ROOT / "docs" / name).read_text(encoding="utf-8"), tmp_path, run)


def test_the_tutorial_on_a_model(follow_page):
    page = follow_page("models.md")
    assert "Taught 15 photos of six" in page
    assert "copy, version 3, in use" in page
    assert birt_engine.list_models() == []


@pytest.mark.usefixtures("forked_children")
def test_the_tutorial_on_a_study(follow_page):
    follow_page("studies.md")
    swept = [run.preset.method for run in birt_engine.list_runs() if run.sweep == "first"]
    assert sorted(swept) == sorted(["naive", "er", "birt"] * 3)
    assert "BiRT" in Path("paper/table.tex").read_text()
    assert Path("paper/differences.pdf").exists()
