"""The real command in a real terminal."""

import os
import signal
import subprocess
import sys

import birt_engine
from benchmarks.terminal import Terminal
from birt_engine.config.presets.library import list_presets
from birt_engine.studies.queue.state import read_queue
from tests.app.driving import ENDLESS
from tests.support import tiny_arguments


def test_a_hang_up_hands_the_run_to_a_worker():
    with Terminal("run", *tiny_arguments(ENDLESS), size=(80, 24)) as terminal:
        terminal.wait_for("img/s")
        terminal.hang_up()
        assert terminal.process.wait(timeout=60) == 128 + signal.SIGHUP
    run = birt_engine.open_run("latest")
    assert os.listdir(run.checkpoints_path)
    assert read_queue().has_dispatcher
    assert [entry.path for entry in read_queue().entries] == [run.path]


def test_sigterm_keeps_unsaved_edits_as_a_preset():
    with Terminal(size=(80, 24)) as terminal:
        terminal.wait_for("Watch the digits demo")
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
