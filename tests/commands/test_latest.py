import json

import pytest

from birt_engine.runs.folder import Run
from tests.support import call


@pytest.mark.parametrize("command", ["predict", "evaluate", "teach", "runs export"])
def test_latest_is_the_newest_finished_run_and_is_named(finished_photo_run, tmp_path, command):
    run, newer = finished_photo_run, Run.create(finished_photo_run.preset)
    arguments = ["--out", tmp_path / "out", "--format", "json"]
    if command != "runs export":
        arguments = [run.preset.data.path, "--json"]
    result = call(*command.split(), "latest", *arguments)
    assert result.status == 0, result.stderr
    assert f"Using run {run.id} (photos), as the newer {newer.id}" in result.stderr
    if command == "teach":
        assert json.loads(result.stdout)["taught_from"] == run.id
