import pytest
from hypothesis import given
from hypothesis import strategies as st

from birt_engine import InputError, Preset, load_preset
from birt_engine.config.presets.fields import preset_fields
from birt_engine.config.presets.loading import parse_assignments
from birt_engine.config.presets.tasks import task_ranges, task_sizes
from birt_engine.config.presets.toml_text import to_toml
from birt_engine.data.tasks.curriculum import class_order
from tests.support import AWKWARD_NAMES, call

CLEAN = '[data]\ndataset = "cifar10"\n[loss]\nreplay = 1.0\n'


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "my preset.toml").write_bytes(text.encode(encoding))
        return load_preset(tmp_path / "my preset.toml")

    return load


@pytest.mark.parametrize(
    ("old", "new"),
    [("[data", "\ufeff[data"), ("\n", "\r\n"), ("1.0", "1"), ("cifar10", "CIFAR-10")],
)
def test_a_preset_as_people_save_it_is_the_clean_one(load, old, new):
    assert to_toml(load(CLEAN.replace(old, new))) == to_toml(load(CLEAN))


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        (CLEAN, "utf-16", "Save it again as UTF-8"),
        ("name = “x”", "utf-8", "straight quotes"),
        ("#" * 1_500_000, "utf-8", "1.5 MB, and the limit is 1.0 MB"),
        ("[trainig]\nepochs = 1", "utf-8", "did you mean training.epochs"),
    ],
    ids=range(4),
)
def test_a_bad_file_is_named_with_the_cause(load, text, encoding, message):
    with pytest.raises(InputError, match=rf"my preset\.toml.*{message}"):
        load(text, encoding)


@pytest.mark.parametrize(
    "assignments",
    [
        "noise.label.probability=5 loss.replay=nan training.epochs=0 model.width=49 "
        "model.patch_size=3 model.encoder_blocks=3 training.epohcs=1 seed=",
        "data.tasks=11 data.class_order=[0,0,1,2,3,4,5,6,7,8] memory.size=9",
    ],
)
def test_all_errors_come_at_once(assignments):
    overrides = parse_assignments(assignments.split())
    with pytest.raises(InputError) as refusal:
        load_preset("digits", overrides)
    assert {problem.key for problem in refusal.value.problems} == set(overrides)


def test_a_model_that_cannot_fit_is_refused_with_the_size_and_the_limit(home):
    for command in (["presets", "check"], ["run"]):
        refused = call(*command, "digits", "--set=model.width=16384", "--set=model.blocks=256")
        assert refused.status == 2
        assert "TB, and the limit" in refused.stderr
    assert not list(home.glob("runs/*"))


def test_paths_start_from_the_file_the_working_folder_or_home(load, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    for path, expected in (("a b", "a b"), ("~/a b", "me/a b")):
        preset = load(f'[data]\ndataset = "folder"\npath = "{path}"')
        assert preset.data.path == str(tmp_path / expected)
    assert load_preset("cifar10", {"data.path": "x"}).data.path == str(tmp_path / "here/x")


@given(
    st.text(min_size=1, max_size=20) | st.sampled_from(AWKWARD_NAMES),
    st.floats(0, 1),
    st.permutations(range(10)),
)
def test_a_saved_preset_loads_the_same(load, name, probability, order):
    settings = {"name": name, "noise.label.probability": probability, "data.class_order": order}
    preset = load_preset("digits", settings)
    assert load(to_toml(preset)) == preset


VALUES = st.text() | st.floats().map(str) | st.lists(st.integers()).map(str)
LINES = st.builds("{} = {}".format, st.sampled_from(list(preset_fields())), VALUES)


@given(st.text() | st.lists(LINES, max_size=3).map("\n".join))
def test_any_text_gives_a_preset_or_an_error_that_names_the_file(load, text):
    try:
        result = load(text)
    except InputError as error:
        result = error
    assert isinstance(result, Preset) or "my preset.toml" in result.title


@given(st.integers(1, 100), st.integers(0, 100), st.integers(0, 1000))
def test_tasks_hold_every_class_once_and_differ_by_at_most_one(tasks, spare, seed):
    classes = tasks + spare
    sizes = task_sizes(tasks, classes)
    data = load_preset(
        "digits", {"data.class_order": "shuffled", "data.class_order_seed": seed}
    ).data
    order = class_order(data, list(map(str, range(classes))))
    assert sorted(order[n] for task in task_ranges(sizes) for n in task) == list(range(classes))
    assert len(sizes) == tasks
    assert sizes[0] == max(sizes) <= min(sizes) + 1


def test_a_shuffled_order_is_the_published_one():
    data = load_preset(
        "digits", {"data.class_order": "shuffled", "data.class_order_seed": 1993}
    ).data
    assert class_order(data, list(map(str, range(100))))[:6] == [68, 56, 78, 8, 23, 84]


def test_labels_are_sought_under_the_images_and_then_where_they_were_typed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "images").mkdir()
    (tmp_path / "p.toml").write_text('data = { dataset = "folder", path = "images" }')
    for found in (str(tmp_path / "a.csv"), "a.csv"):
        (tmp_path / "images" / found).touch()
        assert load_preset("p.toml", {"data.labels": "a.csv"}).data.labels == found


def test_a_models_folder_is_relative_to_the_preset_and_a_name_stays(load, tmp_path):
    (tmp_path / "models" / "mine").mkdir(parents=True)
    for typed, meant in (("models/mine", str(tmp_path / "models/mine")), ("a/b", "a/b")):
        assert load(f'model.pretrained = "{typed}"').model.pretrained == meant


def test_a_preset_that_awaits_its_images_is_listed_and_copied_but_not_run(load, tmp_path):
    assert "invalid" not in call("presets", "list").stdout
    with pytest.raises(InputError, match=r"data\.path: must be set"):
        load(call("presets", "show", "photos").stdout)
    given = {"data.path": tmp_path}
    assert load_preset(tmp_path / "my preset.toml", given) == load_preset("photos", given)
