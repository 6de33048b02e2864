"""Run the tutorials as a new user would, and write their output into their pages: `make tutorials`.

It installs a wheel of this checkout in a temporary environment, which borrows the other packages
from the present one. Name pages as arguments to run only those.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from collections.abc import Callable
from functools import partial
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "docs" / "models.md", ROOT / "docs" / "studies.md"]
_SOURCES = ("birt_engine", "birt_tui", "presets")
_BLOCK = re.compile(r'(?ms)^```(?:console|\w+ title="(?P<file>[^"]+)")\n(?P<body>.*?)^```$')
_PROGRESS = re.compile(r"(?m)^(\[ *\d+%\] .*|[A-Z][\w -]+ \d+%)\n")


def follow(page: str, folder: Path, run: Callable[[str], str]) -> str:
    """Save the page's titled blocks as files, and run its `$` lines. Gives it with their output."""

    def follow_block(block: re.Match[str]) -> str:
        if block["file"]:
            (file := folder / block["file"]).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(block["body"], encoding="utf-8")
            return block[0]
        commands = re.findall(r"(?m)^\$ (.+)", block["body"])
        return "```console\n" + "".join(f"$ {each}\n{run(each)}" for each in commands) + "```"

    return _BLOCK.sub(follow_block, page)


def install_wheel(folder: Path) -> Path:
    """Gives the new environment's folder of commands."""
    source, environment = folder / "source", folder / "environment"
    for name in _SOURCES:  # building in the checkout would leave files there
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*build, "--wheel-dir", folder, source], check=True)
    shutil.rmtree(source)
    venv.create(environment, with_pip=True)
    paths = sysconfig.get_paths("venv", vars={"base": str(environment)})
    install = [Path(paths["scripts"], "pip"), "install", "--quiet", "--no-deps"]
    subprocess.run([*install, *folder.glob("*.whl")], check=True)
    borrowed = [path for path in sys.path if Path(path).name == "site-packages"]
    Path(paths["purelib"], "borrowed.pth").write_text("\n".join(borrowed))
    return Path(paths["scripts"])


def run_in_shell(commands: Path, folder: Path, command: str) -> str:
    """Its output, without progress lines or the temporary folder's name."""
    print("$", command, flush=True)
    environment = os.environ | {
        "PATH": f"{commands}{os.pathsep}{os.environ['PATH']}",
        "BIRT_TUI_HOME": str(folder / "birt-tui"),
        "COLUMNS": "100",
    }
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    done = subprocess.run(command, shell=True, cwd=folder, env=environment, **streams)
    if done.returncode:
        sys.exit(done.stdout)
    output = _PROGRESS.sub("", done.stdout).replace(str(folder), "~")
    return re.sub(r"(?m) +$", "", output)


def main() -> None:
    os.environ["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"
    with tempfile.TemporaryDirectory() as temporary:
        commands = install_wheel(root := Path(temporary).resolve())
        for page in map(Path, sys.argv[1:] or PAGES):
            (folder := root / page.stem).mkdir()
            run = partial(run_in_shell, commands, folder)
            page.write_text(follow(page.read_text("utf-8"), folder, run), "utf-8")


if __name__ == "__main__":
    main()
