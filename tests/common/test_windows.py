"""What Windows does differently, played on any system."""

import errno
import io
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import birt_engine
from birt_engine.common import files
from birt_tui.console import output
from tests.runs.helpers import stopped_run
from tests.support import BIRT_TUI, tiny_preset


class InUseError(PermissionError):
    winerror = 32


def keep_open(monkeypatch, refusals):
    """A reader has each file open for that many tries to replace, move or remove it."""
    tries = Counter()
    monkeypatch.setattr(files, "_RETRY_SECONDS", 0)
    for real in (Path.replace, Path.rename, Path.unlink):

        def change(path, *arguments, real=real, **options):
            tries[path] += 1
            if path.exists() and tries[path] % (refusals + 1):
                raise InUseError(errno.EACCES, "It is being used by another process")
            return real(path, *arguments, **options)

        monkeypatch.setattr(Path, real.__name__, change)


def test_a_run_outlasts_readers_that_have_its_files_open(monkeypatch):
    keep_open(monkeypatch, refusals=2)
    run = stopped_run(tiny_preset())
    assert birt_engine.resume(run).status == "finished"
    run.delete()
    assert not run.path.exists()


def test_a_file_that_stays_open_is_reported_and_keeps_its_contents(tmp_path, monkeypatch):
    files.replace_text(tmp_path / "table.csv", "old")
    keep_open(monkeypatch, refusals=10**9)
    monkeypatch.setattr(files, "IN_USE_SECONDS", 0.01)
    with pytest.raises(PermissionError):
        files.replace_text(tmp_path / "table.csv", "new")
    assert (tmp_path / "table.csv").read_text() == "old"


def test_toml_and_csv_are_utf_8_under_any_code_page(tmp_path):
    def printed(*arguments):
        environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
        return subprocess.check_output([*BIRT_TUI, *arguments], env=environment)

    name = "café 猫"
    (tmp_path / "x.toml").write_bytes(printed("presets", "show", "digits", f"--set=name={name}"))
    preset = birt_engine.load_preset(tmp_path / "x.toml")
    assert preset.name == name
    run = birt_engine.train(tiny_preset({"name": name, "method": "naive"}))
    assert name in printed("runs", "compare", run.id, "--format=csv").decode()


def test_a_closed_pipe_ends_a_command_quietly(tmp_path, monkeypatch):
    class ClosedPipe(io.TextIOWrapper):
        def write(self, _):
            raise OSError(errno.EINVAL, "Invalid argument")

    with ClosedPipe((tmp_path / "pipe").open("wb")) as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        with pytest.raises(SystemExit, match=str(output.BROKEN_PIPE)):
            output.show_text("x")


def test_an_old_console_gets_no_escape_codes(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    output.show(output.plain("ant", "bold"))
    assert "\x1b[1m" in capsys.readouterr().out
    monkeypatch.setattr("rich.console.detect_legacy_windows", lambda: True)
    output.show(output.plain("ant", "bold"), "bee")
    assert capsys.readouterr().out == "ant\n\nbee\n"


def test_the_product_names_only_the_signals_that_every_system_has():
    root = Path(birt_engine.__file__).parents[1]
    source = "".join(path.read_text("utf-8") for path in root.glob("birt_*/**/*.py"))
    named = {each.name for each in signal.Signals if f"signal.{each.name}" in source}
    assert "signal.Signals" in source
    assert named <= {"SIGINT", "SIGTERM"}
