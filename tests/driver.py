"""Runs a `birt-tui` command in a forked process, and signals it at a chosen moment."""

import io
import os
import resource
import signal
import sys

import torch

from birt_engine.runs.recorder import Recorder
from birt_tui.cli import main


def signal_in_phase(number, phase, task, calls):
    """Count that many function calls into the phase, so the signal lands anywhere in the code."""
    emit = Recorder.emit

    def count_down(*_):
        nonlocal calls
        if (calls := calls - 1) < 0:
            sys.setprofile(None)
            os.kill(os.getpid(), number)

    def watching_emit(recorder, event):
        emit(recorder, event)
        history = recorder.history
        if (history.phase if not history.weights_sha256 else "ending", history.task) == (
            phase,
            task,
        ):
            Recorder.emit = emit
            sys.setprofile(count_down)

    Recorder.emit = watching_emit


def signal_in_checkpoint(number, share):
    save = torch.save

    def torn_save(contents, file):
        torch.save, whole = save, io.BytesIO()
        save(contents, whole)
        cut = int(share * whole.tell())
        file.write(whole.getvalue()[:cut])
        file.flush()
        os.kill(os.getpid(), number)
        file.write(whole.getvalue()[cut:])

    torch.save = torn_save


def kill_before_change(count):
    """Die just before that many files have been renamed, linked or removed."""

    def count_down(event, _):
        nonlocal count
        if event in ("os.rename", "os.link", "os.remove", "os.rmdir") and (count := count - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count_down)


def run_command(arguments, in_phase=None, in_checkpoint=None, largest_file=None, changes=None):
    if changes is not None:
        kill_before_change(changes)
    if in_phase:
        signal_in_phase(*in_phase)
    if in_checkpoint:
        signal_in_checkpoint(*in_checkpoint)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.argv = ["birt-tui", *map(str, arguments)]
    main()
