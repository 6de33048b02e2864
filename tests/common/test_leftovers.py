import os
import subprocess
import sys

from birt_engine.common.files import replace_text, replacing
from birt_engine.runs.folder import Run
from tests.support import tiny_preset

KILLED_WHILE_WRITING = """
import os, pathlib, sys
from birt_engine.common.files import replacing
with replacing(pathlib.Path(sys.argv[1])):
    os._exit(9)
"""


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def test_the_next_write_removes_a_killed_writers_file_and_not_a_live_ones(tmp_path):
    with replacing(tmp_path / "slow") as file:
        os.utime(file.name, (0, 0))
        subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, tmp_path / "lost"])
        assert len(names_in(tmp_path)) == 2
        replace_text(tmp_path / "quick", "")
    assert names_in(tmp_path) == {"slow", "quick"}


def test_a_new_run_removes_the_hidden_folders_of_killed_writers(home):
    killed = "import os, sys, pathlib, birt_engine.common.leftovers as l; "
    killed += "(l.partial_beside(pathlib.Path(sys.argv[1])) / 'inherited').mkdir(parents=True)"
    subprocess.run([sys.executable, "-c", killed, home / "runs" / "bcdfghjk"], check=True)
    (home / "runs" / ".stfolder").mkdir()
    os.utime(home / "runs" / ".stfolder", (0, 0))
    run = Run.create(tiny_preset())
    assert names_in(home / "runs") == {run.id, ".stfolder"}


def test_another_hosts_file_goes_once_it_is_old_and_another_programs_never(tmp_path):
    old, recent = ({".00000000-1-0123abcd.partial"}, ".00000000-1-4567abcd.partial")
    others = {".film.partial", "0123abcd.partial"}
    for name in old | others:
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 0))
    (tmp_path / recent).touch()
    replace_text(tmp_path / "new", "")
    assert names_in(tmp_path) == others | {recent, "new"}
