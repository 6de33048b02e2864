"""Runs of a plug-in that is edited between them."""

import json
import sys

import pytest

import birt_engine
from birt_engine.methods import registry
from birt_engine.methods.source import MethodSource
from birt_engine.runs import events as ev
from birt_engine.studies.sweeps.definition import Definition
from birt_engine.studies.sweeps.expansion import expand
from birt_engine.studies.sweeps.members import create_runs
from tests.runs.helpers import stopped_run
from tests.studies.recorded import recorded_run
from tests.support import TINY, call, forget_plug_ins, tiny_arguments, tiny_preset

METHOD = '''
from birt_engine.methods import Method


class Scaled(Method):
    """Scales the loss."""

    def losses(self, images, labels, inputs):
        from scaled_factor import FACTOR

        return {"current": FACTOR * super().losses(images, labels, inputs)["current"]}
'''


def restart():
    forget_plug_ins("scaled", "scaled_factor")


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Installs the plug-in, and gives a function that rewrites it."""
    info = tmp_path / "site" / "my_methods-1.2.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: my-methods\nVersion: 1.2\n")
    (info / "entry_points.txt").write_text("[birt_tui.methods]\nscaled = scaled:Scaled\n")

    def edit(factor=1, text=METHOD):
        (info.parent / "scaled.py").write_text(text)
        (info.parent / "scaled_factor.py").write_text(f"FACTOR = {factor}\n")
        restart()

    edit()
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield edit
    restart()


def train_sweep(seeds, method="scaled"):
    sweep = expand("digits", Definition(shared=TINY | {"method": method}, seeds=seeds), "study")
    return [birt_engine.resume(run) for run in create_runs(sweep)]


def report():
    return json.loads(call("report", "study", "--json").stdout)


def test_the_digest_follows_the_code_and_its_imports_but_not_its_comments(edit):
    first = registry.source_of("scaled")
    assert (first.package, first.version) == ("my-methods", "1.2")
    edit(text=METHOD.replace("Scales the", "Multiplies the") + "\n# A remark.\n")
    assert registry.source_of("scaled") == first
    edit(factor=2)
    assert registry.source_of("scaled").digest != first.digest


def test_the_digest_is_of_the_code_that_was_loaded(edit, tmp_path):
    first = registry.source_of("scaled")
    restart()
    registry.plug_ins()
    (tmp_path / "site" / "scaled.py").write_text(METHOD + "\nLATER = 1\n")
    assert registry.source_of("scaled") == first


def test_a_sweep_trains_an_edited_plug_in_anew_in_a_row_of_its_own(edit):
    (old,) = train_sweep([0])
    edit(factor=2)
    arguments = ("sweep", *tiny_arguments({"method": "scaled"}), "--name=study", "--dry-run")
    assert "Other code of scaled trained 1" in call(*arguments).stderr
    new = train_sweep([0, 1])
    assert [(row["label"], row["runs"]) for row in report()["rows"]] == [
        (f"scaled, code {old.method_source}", [old.id]),
        (f"scaled, code {new[0].method_source}", [run.id for run in new]),
    ]
    assert "The code of scaled differs" in str(report()["warnings"])
    edit(factor=1)
    assert train_sweep([0])[0].id == old.id


def test_resuming_with_an_edited_plug_in_says_so(edit):
    run = stopped_run(tiny_preset({"method": "scaled"}), chances=5)
    before = run.summary().method_source
    edit(factor=2)
    summary = birt_engine.resume(run)
    assert summary.method_source.earlier_digests == [before.digest]
    assert f"The code of scaled changed from {before}" in summary.warnings[0]


def test_a_built_in_method_of_another_release_is_pooled_aloud_and_never_trained_twice():
    other = MethodSource(package="birt-tui", version="0.0", digest="0" * 64)
    machine = {"platform": "", "device": "cpu", "hardware": "", "precision": "fp32", "threads": 1}
    started = ev.Started(versions={}, method_source=other, **machine)
    old = recorded_run(50, {"method": "naive"}, events=[started], sweep="study")
    assert [run.id == old.id for run in train_sweep([0, 1], "naive")] == [True, False]
    assert "The code of naive differs between runs: 000000" in str(report()["warnings"])
    arguments = ("sweep", *tiny_arguments({"method": "naive"}), "--name=study", "--dry-run")
    assert "They are not trained again" in call(*arguments).stderr
