import json
import os
import re
import subprocess
import sys
import time

import pytest
from typer.main import get_group

from birt_tui.cli import cli
from birt_tui.commands import run as run_command
from birt_tui.commands.options import parse_duration
from tests.runs.helpers import written_run
from tests.studies.recorded import recorded_run
from tests.support import AWKWARD_NAMES, call, spawn, tiny_arguments

SUMMARY_KEYS = """id status preset last_accuracy last_accuracy_before_finetune average_accuracy
forgetting backward_transfer accuracy_matrix buffer buffer_bytes noise weights_sha256"""


def test_a_run_stops_at_its_time_limit_resumes_lists_and_is_deleted(monkeypatch):
    monkeypatch.setattr(run_command, "LAUNCHED", time.monotonic() - 3600)  # a very slow start-up
    stopped = call("run", *tiny_arguments(), "--max-time=1h", "--json")
    assert (stopped.status, json.loads(stopped.stdout)["status"]) == (0, "stopped")
    resumed = call("resume", "latest", "--json")
    summary = json.loads(resumed.stdout)
    assert (resumed.status, summary["status"]) == (0, "finished")
    assert all(summary[key] is not None for key in SUMMARY_KEYS.split())
    assert summary["id"] in resumed.stderr
    assert "\x1b" not in resumed.stderr
    assert json.loads(call("runs", "list", "--json").stdout) == [summary]
    assert "Accuracy on each task" in call("runs", "show", "latest").stdout
    assert call("runs", "delete", "latest").status == 2
    assert call("runs", "delete", "latest", "--yes").status == 0
    assert call("resume", "latest").status == 2


@pytest.mark.parametrize("text", ["5400", "90m", "1h30m", "1:30:00"])
def test_durations(text):
    assert parse_duration(text) == 5400


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_a_name_stays_text(name):
    written_run(name=name)
    for command in (["runs", "list"], ["runs", "show", "latest"]):
        assert name.replace("\x1b", "\\x1b") in call(*command).stdout


@pytest.mark.parametrize(
    "command", ["presets list", "--version", "report latest --format=csv", "runs export latest"]
)
def test_a_closed_pipe_gives_no_traceback(command, tmp_path):
    recorded_run()
    reader, writer = os.pipe()
    os.close(reader)
    process = spawn(*command.split(), stdout=writer, cwd=tmp_path)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == ("", 141)


def test_the_help_lists_every_command_once_and_in_full():
    text = call("--help").stdout
    assert sorted(re.findall(r"(?m)^  ([a-z]+)  ", text)) == sorted(get_group(cli).commands)
    assert ("ONNX" in text, "...\n" in text.partition("\n")[2]) == (True, False)


def test_quick_commands_import_no_torch():
    written_run()
    script = """
import sys
from tests.support import call
for command in ("--help", "runs list", "runs show latest", "presets list", "presets check digits"):
    assert call(*command.split()).status == 0
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
