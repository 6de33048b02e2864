import json

import pytest

from birt_engine import list_runs
from birt_engine.config.presets.toml_text import to_toml
from birt_engine.studies.sweeps import expansion
from birt_engine.studies.sweeps.definition import (
    Definition,
    parse_grid,
    parse_seeds,
    read_definition,
)
from birt_engine.studies.sweeps.expansion import expand
from birt_engine.studies.sweeps.members import create_runs, sweep_folder
from birt_engine.studies.sweeps.statuses import mark
from tests.support import AWKWARD_NAMES, call, tiny_preset


def sweep_of(file=None, shared=None, grid=None, seeds=(), preset="digits", name=None):
    definition = read_definition(str(file)) if file else Definition()
    return expand(preset, definition.extended(shared or {}, grid or {}, list(seeds)), name)


def ids(sweep):
    return [run.id for run in create_runs(sweep)]


def test_the_method_comparison_crosses_four_methods_with_three_seeds():
    pairs = [(t.preset.seed, t.preset.method) for t in sweep_of("methods").trials]
    assert pairs == [(s, m) for s in range(3) for m in ("naive", "er", "derpp", "birt")]


@pytest.mark.parametrize("classes", [10, 100])
def test_the_tuned_baselines_share_birts_model_and_bytes(classes):
    sweep = sweep_of(f"tuned{classes}", preset=f"cifar{classes}-compact", seeds=[0])
    birt = sweep.trials[0].preset
    assert [trial.variant for trial in sweep.trials] == ["birt", "er", "er_ace", "derpp", "icarl"]
    for variant, preset in sweep.trials:
        assert (preset.method, preset.model) == (variant, birt.model)
        assert (preset.memory.bytes, preset.memory.codec) == (1_536_000, "product")
    assert not sweep.warnings


def test_the_ablation_keeps_each_noise_at_the_presets_rate():
    rates = {"label": 0.1, "representation": 0.2, "attention": 0.3, "supervision": 0.4}
    sweep = sweep_of("noise", {f"noise.{n}.probability": p for n, p in rates.items()}, seeds=[0])
    assert [trial.variant for trial in sweep.trials] == ["none", *rates, "all"]
    for variant, preset in sweep.trials:
        for noise, rate in rates.items():
            assert preset.traits.gates[noise] == rate * (variant in (noise, "all"))
    assert not sweep.warnings


@pytest.mark.parametrize(
    "off", [{"noise.attention.probability": 0}, {"noise.attention.enabled": False}]
)
def test_the_ablation_warns_of_a_noise_that_is_off(off):
    (warning,) = sweep_of("noise", off).warnings
    assert "none and attention" in warning
    assert "noise.attention.probability=0.0" in warning


def test_grid_values_and_seeds_are_read_as_typed():
    grid = parse_grid(["data.tasks=5, [4,3,3]", "method=er,DER++", "model.qkv_bias=true,false"])
    assert list(grid.values()) == [[5, [4, 3, 3]], ["er", "DER++"], [True, False]]
    assert parse_seeds("0-2, 7") == [0, 1, 2, 7]


def test_equal_combinations_are_one_run():
    assert len(sweep_of(grid={"method": ["derpp", "DER++"]}, seeds=[1, 1]).trials) == 1


def test_a_grid_over_runtime_settings_keeps_its_runs_apart():
    assert len(set(ids(sweep_of(grid={"runtime.precision": ["auto", "fp32"]})))) == 2


def test_a_path_in_a_sweep_file_is_relative_to_it(tmp_path):
    (tmp_path / "s.toml").write_text('[variants.a]\ndata.path = "images"')
    assert read_definition(str(tmp_path / "s.toml")).variants["a"] == {
        "data.path": str(tmp_path / "images")
    }


@pytest.mark.parametrize(
    ("arguments", "file", "expected"),
    [
        (["--grid=memry.size=10,20"], None, "did you mean memory.size"),
        (["--grid=model.heads=4,5"], None, "(in model.heads=5)"),
        (["--grid=memory.size"], None, "KEY=A,B"),
        (["--grid=method=er", "--grid=method=birt"], None, "twice"),
        (["--grid=method=er", "--file=methods"], None, "both the grid and the variant"),
        (["--grid=seed=1,2", "--seeds=3"], None, "give the seeds once"),
        (["--seeds=a"], None, "Cannot read the seeds"),
        (["--seeds=0,99999999999"], None, "seed: must be"),
        (["--seeds=0-9999", "--file=methods"], None, "the limit is 10,000"),
        (["--grid=model.width=48,16384", "--set=model.blocks=256"], None, "does not fit"),
        (["--file=method"], None, "methods, noise"),
        (["--name= "], None, "1 to 200 characters"),
        (["--partition=gpu"], None, "needs --slurm"),
        (["--slurm", "--time-limit=60"], None, "too short"),
        ([], "[variant.a]", "variant: Extra inputs"),
        ([], "[grid]\nmemory.size = 5", "must list its values"),
        ([], "[variants.a]\n[variants.b]\ntraining.epochs = 0", "(in b)"),
        ([], "seeds = [", "not valid TOML"),
        ([], "# seeds = [0, 1]", "It is empty"),
    ],
)
def test_bad_input_is_refused_before_any_run_is_made(tmp_path, home, arguments, file, expected):
    if file:
        (tmp_path / "s.toml").write_text(file)
        arguments = ["--file", tmp_path / "s.toml"]
    outcome = call("sweep", "digits", *arguments)
    assert outcome.status == 2
    assert expected in outcome.stderr
    assert not home.exists()


def test_a_dry_run_makes_nothing(home):
    outcome = call("sweep", "digits", "--file=methods", "--dry-run", "--json")
    assert [entry["id"] for entry in json.loads(outcome.stdout)] == [None] * 12
    assert "digits, er, seed 2" in call("sweep", "digits", "--file=methods", "--dry-run").stdout
    assert not home.exists()


def test_more_seeds_or_values_only_add_runs_whatever_the_runtime():
    first = sweep_of(grid={"memory.size": [20]})
    second = sweep_of(shared={"runtime.threads": 3}, grid={"memory.size": [20, 30]}, seeds=[0, 1])
    assert first.name == second.name
    assert ids(first) == ids(second)[:1]
    assert len(list_runs()) == 4
    assert sweep_of(shared={"training.epochs": 1}, grid={"memory.size": [20]}).name != first.name


def test_a_run_made_before_a_field_existed_is_still_the_same_run():
    (run,) = create_runs(sweep_of())
    record = json.loads((run.path / "run.json").read_text())
    del record["preset"]["derpp"]
    (run.path / "run.json").write_text(json.dumps(record))
    assert ids(sweep_of()) == [run.id]


def test_a_run_that_has_measured_its_grey_range_is_still_the_same_run():
    (run,) = create_runs(sweep_of())
    run.update_record(preset=sweep_of(shared={"data.grey_range": [0, 9]}).trials[0].preset)
    assert ids(sweep_of()) == [run.id]


def test_a_run_that_failed_before_any_checkpoint_takes_the_new_runtime():
    mark(create_runs(sweep_of())[0], "failed")
    create_runs(sweep_of(shared={"runtime.cuda_graphs": True}))
    assert [summary.preset.runtime.cuda_graphs for summary in list_runs()] == [True]


def test_a_sweep_file_can_unset_a_key(tmp_path):
    file = tmp_path / "s.toml"
    file.write_text(
        'set.runtime.threads = ""\ngrid.data.train_per_class = ["", 10]\n'
        'variants.a = {}\nvariants.b.data.test_per_class = ""'
    )
    base = tmp_path / "base.toml"
    base.write_text(to_toml(tiny_preset({"runtime.threads": 2})))
    presets = [trial.preset for trial in sweep_of(file, preset=base).trials]
    assert [(p.data.train_per_class, p.data.test_per_class) for p in presets] == [
        (None, 6),
        (10, 6),
        (None, None),
        (10, None),
    ]
    assert {preset.runtime.threads for preset in presets} == {None}


def test_a_stored_sweep_goes_on_under_its_own_name_and_with_its_own_defaults(monkeypatch):
    former = {"data.test_per_class": 7}
    stored = sweep_of(shared=former, grid={"method": ["er"]})  # its name has another digest
    first = ids(stored)
    monkeypatch.setattr(expansion, "changed_defaults", lambda _: former)
    again = sweep_of(grid={"method": ["er", "birt"]}, seeds=[0, 1])
    assert (again.name, ids(again)[:1]) == (stored.name, first)
    assert {trial.preset.data.test_per_class for trial in again.trials} == {7}
    assert "data.test_per_class=7" in again.warnings[0]
    assert sweep_of(shared={"training.epochs": 1}, grid={"method": ["er"]}).name != stored.name


@pytest.mark.parametrize("name", [*AWKWARD_NAMES, "..", "/"])
def test_a_name_never_picks_a_path(home, name):
    assert sweep_folder(name).resolve().parent == home.resolve() / "sweeps"
