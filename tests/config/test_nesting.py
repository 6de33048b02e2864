"""Presets that are empty, or nested so deeply that parsing them would exhaust the machine."""

import tomllib

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from birt_engine.config.schema.nesting import MAX_DEPTH, is_too_deep
from tests.support import call

SHAPES = {
    "key": lambda depth: ".".join("a" * depth) + " = 1",
    "quoted key": lambda depth: " . ".join(['"a=b"'] * depth) + " = 1",
    "table": lambda depth: f"[{'.'.join('a' * depth)}]",
    "list": lambda depth: "seed = " + "[" * depth + "]" * depth,
    "inline table": lambda depth: "seed = " + "{a=" * depth + "1" + "}" * depth,
}


@pytest.mark.parametrize("before", ["", "# it's\n", 'a1 = """\\"""\n""""\n', "a2 = '\\'\n"])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_limit_is_the_stated_one(shape, before):
    assert tomllib.loads(allowed := before + SHAPES[shape](MAX_DEPTH))
    assert not is_too_deep(allowed)
    assert is_too_deep(before + SHAPES[shape](MAX_DEPTH + 1))


@given(st.text("\"'\\.[{#\na", max_size=8), st.booleans())
def test_text_comments_and_decimals_do_not_count(text, multiline):
    value = tomlkit.string(text * 40, multiline=multiline).as_string()
    assert not is_too_deep(f"name = {value} # {'.[' * 40}\nshares = {[0.5] * 40}")


@pytest.mark.parametrize("shape", SHAPES)
def test_deep_nesting_is_refused_wherever_it_is_written(tmp_path, shape):
    (file := tmp_path / "deep.toml").write_text(text := SHAPES[shape](60_000))
    for arguments in (
        ["presets", "check", file],
        ["presets", "check", "digits", f"--set=seed=1\n{text}"],
        ["sweep", "digits", "--dry-run", "--file", file],
        ["sweep", "digits", "--dry-run", f"--grid=seed=1\n{text}"],
    ):
        outcome = call(*arguments)
        assert (outcome.status, f"nest {MAX_DEPTH} deep" in outcome.stderr) == (2, True)


def test_a_key_that_takes_text_takes_deep_toml_as_text():
    outcome = call("presets", "show", "digits", "--set", f"name={'[' * 30}{']' * 30}")
    assert tomllib.loads(outcome.stdout)["name"] == "[" * 30 + "]" * 30


@pytest.mark.parametrize("text", ["", "\ufeff\r\n", "# to do\n", "[data]\n"])
def test_an_empty_preset_is_refused(tmp_path, text):
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8")
    outcome = call("presets", "check", tmp_path / "mine.toml", "--set=seed=1")
    assert (outcome.status, "mine.toml is empty" in outcome.stderr) == (2, True)
