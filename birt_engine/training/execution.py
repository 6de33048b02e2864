"""Taking a run from wherever it stands to its end, and recording truly how it ended.

torch takes seconds to import, so the run is claimed first: it lists as running meanwhile, and as
interrupted if it is killed.
"""

import shutil
import traceback
from contextlib import ExitStack, closing, suppress
from functools import partial

from birt_engine.common.control import Control
from birt_engine.common.errors import InputError
from birt_engine.common.files import remove, remove_partial_files, replace_text
from birt_engine.common.out_of_memory import describe_out_of_memory
from birt_engine.common.spinning import limit_spinning
from birt_engine.methods._faults import place_of
from birt_engine.methods.registry import all_methods
from birt_engine.models.versions import list_version, model_turn
from birt_engine.runs import events as ev
from birt_engine.runs.folder import CHANGE_FILE, INHERITED_FOLDER, Run
from birt_engine.runs.heartbeat import claim
from birt_engine.runs.recorder import EventSink, Recorder
from birt_engine.runs.summary import RunSummary
from birt_engine.runs.trackers.processes import tracking

TRACEBACK_FILE = "traceback.txt"  # of the last failure, until the run finishes


def execute(
    run: Run, sink: EventSink | None, control: Control, device: str | None = None
) -> RunSummary:
    with (
        claim(run.path),
        closing(Recorder(run, sink)) as recorder,
        tracking(recorder),
        ExitStack() as turn,
    ):
        if recorder.history.status == "finished":
            recorder.replay(recorder.rewind(recorder.log.length))
        else:
            _train(recorder, control, device, turn)
        if recorder.history.status == "finished":
            if run.record.model and (run.path / INHERITED_FOLDER / CHANGE_FILE).exists():
                list_version(run)
            shutil.rmtree(run.checkpoints_path, ignore_errors=True)
            shutil.rmtree(run.path / INHERITED_FOLDER, ignore_errors=True)
            remove(run.path / TRACEBACK_FILE)
            remove_partial_files(run.path)
        return recorder.summary()


class _StoppedWaitingError(Exception):
    """A stop came while another process had the model's turn."""


def _wait(recorder: Recorder, control: Control) -> None:
    if control.stop_cause:
        raise _StoppedWaitingError
    waiting, shown = "Waiting for another change to the model", recorder.history.loading
    if not shown or shown.activity != waiting:
        recorder.emit(ev.Loading(activity=waiting))


def _train(recorder: Recorder, control: Control, device: str | None, turn: ExitStack) -> None:
    """A model's version takes the model's turn, and keeps it in `turn` until it is listed."""
    log_length, was_started = recorder.log.length, bool(recorder.history.starts)
    try:
        limit_spinning()
        recorder.emit(ev.Loading(activity="Loading torch"))
        from birt_engine.training.session import Session

        if model := recorder.run.record.model:
            turn.enter_context(model_turn(model, partial(_wait, recorder, control)))
        status, cause = Session(recorder, control).train(device, log_length)
        if status == "finished":
            recorder.finish()
            return
    except _StoppedWaitingError:
        status, cause = "stopped", control.stop_cause
    except InputError as error:
        if was_started and recorder.history.loading:  # a refused resume leaves the run as it was
            recorder.rewind(log_length)
            recorder.write_summary()
        else:
            recorder.end("failed", str(error))
        raise
    except Exception as error:
        with suppress(Exception):  # the disk or the caller's sink may be what failed
            recorder.emit(note := ev.Noted(level="warning", text=traceback.format_exc()))
            replace_text(recorder.run.path / TRACEBACK_FILE, note.text)
        status, cause = "failed", _cause_of(error, recorder.run.preset.method)
    recorder.end(status, cause)


def _cause_of(error: Exception, method_name: str) -> str:
    # torch.save reports a full disk as an error of its own, raised while handling the real one.
    reason = error.__context__ if isinstance(error.__context__, OSError) else error
    method = all_methods().get(method_name)
    place = place_of(error, method.__module__) if method else ""
    return describe_out_of_memory(error) or f"{type(reason).__name__}: {reason}{place}"
