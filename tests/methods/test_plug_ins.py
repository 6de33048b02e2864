"""The plug-in of the docs, installed as a package and used by real processes."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import birt_engine
from tests.support import call, spawn, tiny_arguments

PAGE = (Path(__file__).parents[2] / "docs" / "plug-ins.md").read_text(encoding="utf-8")
SCRIPT = """
import birt_engine
from tests.runs.helpers import outcome, stopped_run, uninterrupted
from tests.support import call, tiny_preset
preset = tiny_preset({"method": "jitter", "jitter.std": 0.3})
run = stopped_run(preset)
assert (run.history().task, run.history().phase) == (1, "training")
birt_engine.resume(run)
assert outcome(run) == uninterrupted(preset)
stopped_run(preset)
print(call("report", run.id).stdout, run.id)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder that holds the plug-in, installed by pip, and four broken ones."""
    project, site = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("site")
    for language, name in (("python", "jitter.py"), ("toml", "pyproject.toml")):
        (project / name).write_text(re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1])
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--quiet"]
    pip = [sys.executable, "-m", "pip", "install", *offline, "--target", site, project]
    subprocess.run(pip, check=True)
    broken = site / "faulty-1.dist-info"
    broken.mkdir()
    (broken / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    points = "lost = nowhere:Lost\nodd = json:loads\nmemory = jitter:Jitter\newc = jitter:Jitter\n"
    (broken / "entry_points.txt").write_text(f"[birt_tui.methods]\n{points}")
    return site


def with_site(site):
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(site), *sys.path])}


def python(site, script):
    command = [sys.executable, "-c", script]
    return subprocess.run(
        command, env=with_site(site), stdout=subprocess.PIPE, text=True, check=True
    )


def test_it_trains_resumes_and_reports_and_its_runs_outlive_it(site, tmp_path):
    *report, run_id = python(site, SCRIPT).stdout.split()
    assert "jitter" in report
    summary = birt_engine.open_run(run_id).summary()  # this process does not have the plug-in
    assert 0 < summary.noise["jitter"].fired < summary.noise["jitter"].chances == 16
    assert summary.preset.jitter == {"probability": 0.5, "std": 0.3}
    assert re.search(r"jitter +\d+ +16", call("runs", "show", run_id).stdout)
    assert call("runs", "list").stdout.count("jitter") == 2
    other = json.loads(call("run", *tiny_arguments(), "--json").stdout)["id"]
    row = json.loads(call("runs", "compare", run_id, other, "--json").stdout)["rows"][0]
    assert (row["label"], row["settings"]["jitter.std"]) == (f"{run_id} method=jitter", 0.3)
    shutil.copy(Path(__file__).parents[1] / "fixtures/format-1-results/image.png", tmp_path)
    assert len(birt_engine.predict(run_id, tmp_path / "image.png")) == 1
    (stopped,) = (run for run in birt_engine.list_runs() if run.status == "stopped")
    refusal = call("resume", stopped.id)
    assert (refusal.status, "Install the package" in refusal.stderr) == (2, True)
    assert birt_engine.open_run(stopped.id).summary().status == "stopped"


def test_broken_ones_are_named_and_stop_nothing(site):
    stdout, stderr = spawn("methods", "--json", env=with_site(site)).communicate()
    packages = {method["name"]: method["package"] for method in json.loads(stdout)}
    assert (packages["birt"], packages["jitter"], "lost" in packages) == (
        None,
        "birt-jitter",
        False,
    )
    for fault in ("No module named 'nowhere'", "subclass", "memory is taken", "ewc is taken"):
        assert fault in stderr
    asking = spawn("presets", "check", "digits", "--set=method=lost", env=with_site(site))
    assert "lost of the package faulty is broken" in asking.communicate()[1]


def test_methods_are_listed_and_validated_without_torch(site):
    script = """
import sys, birt_engine, pytest
assert all(method["description"] for method in birt_engine.list_methods())
for method in birt_engine.list_methods():
    preset = birt_engine.load_preset("digits", {"method": method["name"], "jitter.std": 1})
    assert ("jitter" in preset.model_dump()) == (preset.method == "jitter")
with pytest.raises(birt_engine.InputError, match=r"(?s)seed: must.*jitter.std: must be a number"):
    birt_engine.load_preset("digits", {"method": "jitter", "jitter.std": -1, "seed": -1})
print("torch" in sys.modules)
"""
    assert python(site, script).stdout == "False\n"
