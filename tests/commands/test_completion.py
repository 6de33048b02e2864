"""Shell completion, and runs' names in place of their ids."""

import pytest

from birt_engine import InputError, open_run
from birt_engine.runs.folder import Run
from tests.support import call, tiny_preset


@pytest.fixture
def offers(monkeypatch):
    def complete(typed):
        monkeypatch.setenv("_BIRT_TUI_COMPLETE", "complete_bash")
        monkeypatch.setenv("COMP_WORDS", f"birt-tui {typed}")
        monkeypatch.setenv("COMP_CWORD", str(typed.count(" ") + 1))
        return call().stdout.split()

    return complete


def named(name, **record):
    return Run.create(tiny_preset({"name": name}), **record)


def test_commands_presets_runs_and_keys_are_completed(offers):
    ids = [named(name, sweep="seeds").id for name in ("apples", "twin", "twin", "$(two words)")]
    assert offers("res") == ["resume"]
    assert offers("run dig") == ["digits"]
    assert sorted(offers("runs show ")) == sorted(["latest", "apples", *ids])
    assert offers("report see") == ["seeds"]
    assert offers("run digits --set training.w") == ["training.weight_decay=", "training.warmup="]
    assert offers("run digits --set training.sch") == [
        "training.schedule=",
        "training.schedule=constant",
        "training.schedule=cosine",
    ]


def test_a_name_finds_its_run_unless_it_could_mean_another():
    apples, twins = named("my apples"), [named("twin"), named("twin")]
    assert open_run("my apples").id == apples.id
    assert apples.id in call("runs", "compare", "my apples", twins[0].id).stdout
    with pytest.raises(InputError, match=", ".join(sorted(run.id for run in twins))):
        open_run("twin")
    apples.rename(twins[0].id)
    assert open_run(twins[0].id).id == twins[0].id
    apples.rename(twins[0].id[:6])
    with pytest.raises(InputError, match="Several runs go by"):
        open_run(twins[0].id[:6])
