import json
import subprocess
import sys

import birt_engine
from birt_engine.data import overview
from birt_engine.training.plan import plan_run
from tests.data.drawing import ABC, draw, each, touch
from tests.support import call, tiny_preset


def test_the_json_gives_classes_in_the_order_of_learning_and_doubts_as_keys(tmp_path):
    draw(root := tmp_path / "set", "fruit/{}", classes=["pear", "fig"])
    draw(root, "greens/{}", 10, ["leek"])
    doubted = json.loads(call("data", root, "--json").stdout)
    assert "data.classes=leaf" in doubted["warnings"][0]
    assert doubted["doubts"][0]["readings"][1]["settings"] == {"data.classes": "leaf"}
    settled = json.loads(call("data", root, "--set=data.classes=leaf", "--json").stdout)
    assert list(settled["classes"]) == ["fig", "leek", "pear"]
    assert (settled["classes"]["leek"], settled["warnings"]) == ({"train": 8, "evaluation": 2}, [])


def test_names_stay_text_and_a_refusal_has_status_2(tmp_path):
    draw(root := tmp_path / "set", "{}", classes=["[bold]x", "\x1b[31mred"])
    shown = call("data", root).stdout
    assert "[bold]x" in shown
    assert "\x1b" not in shown
    assert "at most the number of classes" in call("data", root, "--preset=cifar10").stderr
    touch(root, "[bold]x/empty.png")
    assert call("data", root).status == 2
    assert call("data", root, "--no-open-images").status == 0


def test_a_large_set_is_opened_only_on_request(tmp_path, monkeypatch):
    draw(root := tmp_path / "set", "{}")
    monkeypatch.setattr(overview, "MOST_OPENED_IMAGES", 10)
    assert "No image was opened" in birt_engine.survey_data(root).notes[-1]
    assert birt_engine.survey_data(root, open_images=True).opened_images


def test_it_needs_no_torch(tmp_path):
    draw(root := tmp_path / "set", "{}")
    command = [sys.executable, "-X", "importtime", "-m", "birt_tui", "data", root]
    outcome = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "ant" in outcome.stdout
    assert "torch" not in outcome.stderr


def test_a_run_by_domains_does_what_its_plan_says(tmp_path):
    draw(root := tmp_path / "set", "photo/{}", 10)
    draw(root, "sketch/{}")
    data = {"dataset": "folder", "path": root, "scenario": "domains", "tasks": 5}
    preset = tiny_preset({"data": data, "model.blocks": 2})
    summary = birt_engine.train(preset)
    history = birt_engine.open_run(summary.id).history()
    assert history.images_done == history.prepared.total_images == plan_run(preset).total_images
    assert (summary.tasks, summary.buffer) == ([list(ABC)] * 2, each(6))
