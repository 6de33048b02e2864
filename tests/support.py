"""What many tests share: a preset that trains in under a second, and the command line."""

import contextlib
import io
import subprocess
import sys
from typing import NamedTuple
from unittest import mock

import birt_engine
from birt_engine.config.presets import fields
from birt_engine.config.presets import preset as schema
from birt_engine.config.presets.toml_text import format_value
from birt_engine.methods import registry, source

TINY = {
    "data.tasks": 3,
    "data.train_per_class": 10,
    "data.test_per_class": 6,
    "model.width": 16,
    "model.heads": 2,
    "model.mlp_width": 16,
    "training.epochs": 2,
    "training.batch_size": 8,
    "training.accumulation": 2,
    "memory.size": 20,
    "finetune.epochs": 2,
    "noise.label.probability": 0.5,
    "noise.representation.probability": 0.5,
    "noise.attention.probability": 0.5,
    "noise.supervision.probability": 0.5,
    "runtime.device": "cpu",
}
BIRT_TUI = [sys.executable, "-m", "birt_tui"]
AWKWARD_NAMES = ["[/", "[bold]x", "../x", "=1+1", "a_b&c", "猫", "\x1b[31mred"]


def tiny_preset(overrides=None):
    return birt_engine.load_preset("digits", TINY | (overrides or {}))


def tiny_arguments(overrides=None):
    """`tiny_preset` as a command's PRESET and --set options."""
    settings = TINY | (overrides or {})
    return ["digits", *(f"--set={key}={format_value(value)}" for key, value in settings.items())]


def forget_plug_ins(*modules):
    """Forget what a new process would not know."""
    for name in modules:
        sys.modules.pop(name, None)
    for module in (registry, source, fields, schema):
        for value in vars(module).values():
            getattr(value, "cache_clear", lambda: None)()


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


def call(*arguments):
    """Run a command in this process, which saves importing torch again."""
    from birt_tui.cli import main

    stdout, stderr, status = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["birt-tui", *map(str, arguments)]),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as exit_:
            status = exit_.code or 0
    return Outcome(status, stdout.getvalue(), stderr.getvalue())


def spawn(*arguments, **options):
    """Run a command as a real process."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*BIRT_TUI, *map(str, arguments)], text=True, **pipes | options)
