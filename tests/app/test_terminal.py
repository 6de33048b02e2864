"""The real command in a real terminal."""

import os
import signal
import subprocess
import sys

import birt_engine
from benchmarks.app import FIRST_WORDS
from benchmarks.terminal import Terminal
from birt_engine.config.presets.library import list_presets
from tests.app.driving import ENDLESS
from tests.support import tiny_arguments


def test_a_hang_up_saves_and_stops_the_run():
    with Terminal("run", *tiny_arguments(ENDLESS), size=(80, 24)) as terminal:
        terminal.wait_for("img/s")
        terminal.hang_up()
        assert terminal.process.wait(timeout=60) == 128 + signal.SIGHUP
    run = birt_engine.open_run("latest")
    assert (run.summary().status, run.summary().cause) == ("stopped", "Stopped by SIGHUP.")
    assert os.listdir(run.checkpoints_path)


def test_sigterm_keeps_unsaved_edits_as_a_preset():
    with Terminal(size=(80, 24)) as terminal:
        terminal.wait_for(FIRST_WORDS)
        terminal.press("p", "Expected firings")
        terminal.press("\t", "Enter opens or closes")
        terminal.press("\t", "The run's name")
        terminal.press("x", "1 unsaved")
        terminal.process.terminate()
        terminal.wait_for("Your unsaved edits are in")
        assert terminal.process.wait(timeout=60) == 128 + signal.SIGTERM
    assert [file.name for file in list_presets() if not file.built_in] == ["digits-unsaved"]
    assert birt_engine.load_preset("digits-unsaved").name == "x"


def test_the_first_screen_waits_for_none_of_the_heavy_libraries():
    heavy = {"torch", "numpy", "pydantic", "typer"}
    check = f"import sys, birt_tui.app.main; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
