"""Every command of the tutorials, on a tiny model and with little training."""

import shlex
import tomllib
from pathlib import Path

import pytest

import birt_engine
from birt_engine.config import load_template, to_toml
from birt_engine.config.presets import library
from scripts.tutorials import ROOT, follow
from tests.photos import tiny_model
from tests.support import call, forget_plug_ins, tiny_preset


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

    def install(project):
        """What pip would do, in seconds less. test_plug_ins.py uses the real one."""
        declared = tomllib.loads((project / "pyproject.toml").read_text())["project"]
        (info := project / "plug_in-1.dist-info").mkdir()
        (info / "METADATA").write_text("Name: {name}\nVersion: {version}\n".format(**declared))
        ((group, points),) = declared["entry-points"].items()
        lines = [f"[{group}]", *map(" = ".join, points.items())]
        (info / "entry_points.txt").write_text("\n".join(lines))
        monkeypatch.syspath_prepend(project)
        forget_plug_ins()
        return ""

    def run(command):
        program, *arguments = shlex.split(command)
        if program == "pip":
            return install(tmp_path / arguments[-1])
        outcome = call(*arguments)
        assert (program, outcome.status) == ("birt-tui", 0), f"{command}\n{outcome.stderr}"
        return outcome.stdout

    yield lambda name: follow((ROOT / "docs" / name).read_text(encoding="utf-8"), tmp_path, run)
    forget_plug_ins("smooth")


def test_the_tutorial_on_a_model(follow_page):
    page = follow_page("tutorial-model.md")
    assert "Taught 15 photos of six" in page
    assert "copy, version 3, in use" in page
    assert len(list(Path("sorted").rglob("*.png"))) >= 21
    assert birt_engine.list_models() == []


@pytest.mark.usefixtures("forked_children")
def test_the_tutorial_on_a_study(follow_page):
    follow_page("tutorial-study.md")
    swept = [run.preset.method for run in birt_engine.list_runs() if run.sweep == "first"]
    assert sorted(swept) == sorted(["naive", "er", "birt", "smooth"] * 3)
    assert "smooth" in Path("paper/table.tex").read_text()
    assert Path("paper/differences.pdf").exists()
